// Finds a workgroup's tile and its part of the sum. Tiles go down a band of eight before they go right, so that those
// running together share their inputs in the cache.
  let in_matrix = group % ($TILES_HIGH * $TILES_WIDE);
  let band = in_matrix / (8u * $TILES_WIDE);
  let in_band = in_matrix - band * 8u * $TILES_WIDE;
  let band_height = min(8u, $TILES_HIGH - band * 8u);
  let tile_row = band * 8u + in_band % band_height;
  let first_n = in_band / band_height * ${TILE_WIDTH}u;
  let part = group / ($TILES_HIGH * $TILES_WIDE) % $PARTS;
#if GROUPING == rows
// No tile has rows of two groups. Those after the last group are one more, whose sum is empty.
  var own_group = 0u;
  var first_m = 0u;
  var end_m = 0u;
  var group_start = 0u;
  var tiles_before = 0u;
  for (var each = 0u; each <= $GROUPS; each++) {
    let group_end = select($M, max(group_start, u32($LOAD_END($ENDS + min(each, $GROUPS - 1u)))), each < $GROUPS);
    if (tile_row >= tiles_before) {
      own_group = each;
      first_m = group_start + (tile_row - tiles_before) * ${TILE_HEIGHT}u;
      end_m = group_end;
    }
    tiles_before += (group_end - group_start + ${TILE_HEIGHT}u - 1u) / ${TILE_HEIGHT}u;
    group_start = group_end;
  }
  let batch = min(own_group, $GROUPS - 1u);
  let begin = 0u;
  let end = select(0u, $K, own_group < $GROUPS);
#else
  let first_m = tile_row * ${TILE_HEIGHT}u;
  let end_m = $M;
  let batch = group / ($TILES_HIGH * $TILES_WIDE) / $PARTS;
#if GROUPING == sum
  let begin = u32($LOAD_END($ENDS + max(batch, 1u) - 1u)) * min(batch, 1u);
  let end = u32($LOAD_END($ENDS + batch));
#else
  let begin = part * $SHARE;
  let end = min($K, begin + $SHARE);
#end
#end
