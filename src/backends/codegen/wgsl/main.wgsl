// Workgroups are numbered over two dimensions, since one holds only 65,535.
@compute @workgroup_size($THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>,
        @builtin(local_invocation_index) thread: u32) {
  let group = id.x + id.y * grid.x;
  if (group >= $WORKGROUPS) { return; }
$BODY}
