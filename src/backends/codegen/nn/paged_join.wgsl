// Joins the parts of paged attention. A thread takes four elements of one row.

fn join(group: Index, thread: u32) {
  let item = group * 128u + thread;
  if (item >= $ITEMS) { return; }
  let first = item * 4u / ${SIZE}u * ${PARTS}u * (${SIZE}u + 4u);
  var top = -1e30f;
#for p PARTS
  let note$p = $LOAD(first + ${p}u * (${SIZE}u + 4u) + ${SIZE}u);
  top = max(top, note$p[0]);
#end
  var total = 0.0f;
  var sum = vec4<f32>(0.0f);
#for p PARTS
  let kept$p = exp(note$p[0] - top);
  let share$p = $LOAD(first + ${p}u * (${SIZE}u + 4u) + item * 4u % ${SIZE}u);
  total += note$p[1] * kept$p;
  sum = sum + vec4<f32>(share$p[0], share$p[1], share$p[2], share$p[3]) * kept$p;
#end
  sum = sum * (1.0f / total);
  $STORE($RESULT + item * 4u, sum.x, sum.y, sum.z, sum.w);
}
