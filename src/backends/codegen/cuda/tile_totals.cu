// One reduction of a staged tile. Each tile stores its own totals, which a second kernel combines.
#if OF_COLUMNS
#for lane EIGHT
  shares[thread * 8 + $lane] = ${TOTAL}$lane;
#end
  finishers_barrier();
  for (u32 i = thread; i < $POINTS && tile.first_n + i < $N; i += $FINISHERS) {
    f32 total = shares[i];
    for (u32 other = 1; other < down; ++other) total = $FUNCTION(total, shares[other * $POINTS + i]);
    $STORE($START + tile.number_down * $N + tile.first_n + i, total);
  }
  finishers_barrier();
#else
    for (u32 mask = 1; mask < across; mask *= 2) ${TOTAL}0 = $FUNCTION(${TOTAL}0, subgroupShuffleXor(${TOTAL}0, mask));
    if (inside0 && thread % across == 0) $STORE($START + tile.first_n / $POINTS * $M + row0, ${TOTAL}0);
#end
