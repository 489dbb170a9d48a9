// A workgroup takes STEPS steps of the schedule in turn, for one right-hand side. A number has PARTS parts.
var<workgroup> totals: array<$TYPE, $THREADS * $PARTS>;

fn step_word(at: Index) -> u32 { return u32($STEP_WORDS($SCHEDULE_AT + $STEPS_AT + at)); }

fn substitute(group: Index, thread: u32) {
  let column = group % $COLUMNS;
  let first = $FIRST + group / $COLUMNS * $STEPS;
  for (var current = first; current < first + $STEPS; current += 1u) {
    let rounds = step_word(2u * current + 1u);
    let end = step_word(2u * current + 2u);
    let sharing = 1u << rounds;
    let share = thread & (sharing - 1u);
    for (var base = step_word(2u * current); base < end; base += ${THREADS}u >> rounds) {
      let slot = base + (thread >> rounds);
      let row = $ROWS($SCHEDULE_AT + 4u * Index(min(slot, end - 1u)));
      let at = (Index(row[0]) * $COLUMNS + column) * ${PARTS}u;
#for p PARTS
      let given$p = $B($B_AT + at + ${p}u);
#if DIVIDES
      let diagonal$p = $VALUES($VALUES_AT + Index(row[3]) * ${PARTS}u + ${p}u);
#end
      var total$p = $ZERO;
#end
      for (var k = u32(row[1]) + share; k < select(0u, u32(row[2]), slot < end); k += sharing) {
        let known = (Index($STRUCTURE($STRUCTURE_AT + $INDICES + k)) * $COLUMNS + column) * ${PARTS}u;
#for p PARTS
        let a$p = $VALUES($VALUES_AT + Index(k) * ${PARTS}u + ${p}u);
        let x$p = $X($X_AT + known + ${p}u);
#end
#if PARTS == 1
        total0 += a0 * x0;
#else
        total0 += a0 * x0 - a1 * x1;
        total1 += a0 * x1 + a1 * x0;
#end
      }
      for (var reach = sharing / 2u; reach > 0u; reach /= 2u) {
#for p PARTS
        totals[${p}u * ${THREADS}u + thread] = total$p;
#end
        workgroupBarrier();
#for p PARTS
        if (share < reach) { total$p += totals[${p}u * ${THREADS}u + thread + reach]; }
#end
        workgroupBarrier();
      }
      if ((slot < end) & (share == 0u)) {
#for p PARTS
        let rest$p = given$p - total$p;
#end
#if DIVIDES == 0
#for p PARTS
        $STORE($X_AT + at + ${p}u, rest$p);
#end
#elif PARTS == 1
        $STORE($X_AT + at, $DIVIDE(rest0, diagonal0));
#else
        // Scaled, so that the square of the diagonal neither overflows nor vanishes.
        let size = $MAXIMUM($ABS(diagonal0), $ABS(diagonal1));
        let c = $DIVIDE(diagonal0, size);
        let d = $DIVIDE(diagonal1, size);
        $STORE($X_AT + at, $DIVIDE($DIVIDE(rest0 * c + rest1 * d, c * c + d * d), size));
        $STORE($X_AT + at + 1u, $DIVIDE($DIVIDE(rest1 * c - rest0 * d, c * c + d * d), size));
#end
      }
    }
    $PUBLISH();
  }
}
