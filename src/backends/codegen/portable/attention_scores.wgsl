// The products of the tile's own rows of A with the other rows of B, 32 columns at a time. NAME<i>[j] pairs the own row
// y + i * HIGH with the other row x + j * WIDE. A ninth vector in each staged row spreads them over the memory banks.
#for i ROWS
    var $NAME$i = vec4<$T>($ZERO);
#end
    for (var column = 0u; column < ${SIZE}u; column += 32u) {
#for n OWN_LOADS
      let own$n = get_$A(${A}_start, first_own + (thread + ${n}u * ${THREADS}u) / 8u, column + thread % 8u * 4u);
#end
#for n OTHER_LOADS
      let other$n = get_$B(${B}_start, first_other + (thread + ${n}u * ${THREADS}u) / 8u, column + thread % 8u * 4u);
#end
      workgroupBarrier();
#for n OWN_LOADS
      staged[(thread / 8u + ${n}u * ${THREADS}u / 8u) * 9u + thread % 8u] = own$n;
#end
#for n OTHER_LOADS
      staged[(thread / 8u + ${n}u * ${THREADS}u / 8u + ${OWN}u) * 9u + thread % 8u] = other$n;
#end
      workgroupBarrier();
$UNROLL_HINT
      for (var first = 0u; first < ${DEPTH}u; first += ${DEPTH_STEP}u) {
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
