// The workgroup's TEAMS have each summed the same COLUMNS over rows of their own, and a thread has WIDTH neighbouring
// ones. This adds the teams' sums, and stores them from the position `at`, but not from `end` on.
var<workgroup> team_sums: array<f32, $TEAMS * $COLUMNS>;

fn add_up_teams(thread: u32, at: Index, end: Index$PARAMETERS) {
#for i WIDTH
  team_sums[thread * ${WIDTH}u + ${i}u] = sum$i;
#end
  workgroupBarrier();
  for (var column = thread; column < ${COLUMNS}u; column += ${THREADS}u) {
    var total = 0.0f;
    for (var team = 0u; team < ${TEAMS}u; team += 1u) { total += team_sums[team * ${COLUMNS}u + column]; }
    if (at + Index(column) < end) { $STORE(at + Index(column), total); }
  }
  workgroupBarrier();
}
