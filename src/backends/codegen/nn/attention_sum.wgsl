// Adds the other rows of B, weighted by W, to NAME<i>_<c>: the four columns from (c * WIDE + x) * 4 of the own row i.
#for c COUNT
    {
      for (var done = 0u; done < $LOADS; done += ${LOAD_STEP}u) {
#for n LOAD_STEP
        let other$n = get_$B(${B}_start, first_other + y + (done + ${n}u) * ${HIGH}u, (${c}u * ${WIDE}u + x) * 4u);
#end
        workgroupBarrier();
#for n LOAD_STEP
        staged[thread + (done + ${n}u) * ${THREADS}u] = other$n;
#end
      }
#if c == 0
#for i ROWS
      weights[(y + ${i}u * ${HIGH}u) * (${WIDE}u + 1u) + x] = $W$i;
#end
#end
      workgroupBarrier();
$UNROLL_HINT
      for (var first = 0u; first < $WIDE_BOUND; first += ${WIDE_STEP}u) {
#for s WIDE_STEP
      {
#for j FOUR
        let b$j = staged[x + first * ${WIDE}u + (${s}u + ${j}u * ${WIDE}u) * ${WIDE}u];
#end
#for i ROWS
        let w$i = weights[y * (${WIDE}u + 1u) + first + (${i}u * ${HIGH}u * (${WIDE}u + 1u) + ${s}u)];
#for j FOUR
        $NAME${i}_$c = fma(vec4<$T>(w$i[$j]), b$j, $NAME${i}_$c);
#end
#end
      }
#end
      }
    }
#end
