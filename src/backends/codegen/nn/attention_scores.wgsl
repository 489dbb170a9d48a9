// The products of the tile's own rows of A with the other rows of B, 32 columns at a time. NAME<i>[j] pairs the own row
// y + i * HIGH with the other row x + j * WIDE. A ninth vector in each staged row spreads them over the memory banks.
#for i ROWS
    var $NAME$i = vec4<$T>($ZERO);
#end
    for (var column = 0u; column < $SIZE; column += 32u) {
      for (var done = 0u; done < $LOADS; done += ${LOAD_STEP}u) {
        let line = thread / 8u + done * (${THREADS}u / 8u);
#for n LOAD_STEP
        let own$n = get_$A(${A}_start, first_own + line + ${n}u * ${THREADS}u / 8u, column + thread % 8u * 4u);
        let other$n = get_$B(${B}_start, first_other + line + ${n}u * ${THREADS}u / 8u, column + thread % 8u * 4u);
#end
        workgroupBarrier();
#for n LOAD_STEP
        staged[(line + ${n}u * ${THREADS}u / 8u) * 9u + thread % 8u] = own$n;
        staged[(line + ${n}u * ${THREADS}u / 8u + ${OWN}u) * 9u + thread % 8u] = other$n;
#end
      }
      workgroupBarrier();
$UNROLL_HINT
      for (var first = 0u; first < $DEPTH; first += ${DEPTH_STEP}u) {
#for s DEPTH_STEP
      {
#for j FOUR
        let b$j = staged[x * 9u + first + ((${OWN}u + ${j}u * ${WIDE}u) * 9u + ${s}u)];
#end
#for i ROWS
        let a$i = staged[y * 9u + first + (${i}u * ${HIGH}u * 9u + ${s}u)];
#for k FOUR
        $NAME$i = fma(vec4<$T>(a$i[$k]), vec4<$T>(b0[$k], b1[$k], b2[$k], b3[$k]), $NAME$i);
#end
#end
      }
#end
      }
    }
