// The frame of every shader. Each of its members has the workgroups from `first` up to `end`.
alias Index = u32;
alias Int64 = vec2<u32>;
alias UInt64 = vec2<u32>;

struct Arguments {
  first: u32, end: u32,
#for i FIELDS
  a$i: u32,
#end
}
#if MEMBERS == 1
@group(0) @binding(0) var<uniform> args: Arguments;
#else
struct Member { @align(16) args: Arguments }
@group(0) @binding(0) var<uniform> members: array<Member, $MEMBERS>;
var<private> member: u32;
var<private> args: Arguments;
#end
#if FAULT_BINDING
@group(0) @binding($FAULT_BINDING) var<storage, read_write> faults: array<atomic<u32>>;
#end
#if USES_SUBGROUPS
var<private> subgroup_size: u32;
#end
$DECLARATIONS
// Workgroups are numbered over two dimensions, since one holds only 65,535.
@compute @workgroup_size($THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>,
#if USES_SUBGROUPS
        @builtin(subgroup_size) own_size: u32, @builtin(subgroup_id) subgroup: u32,
        @builtin(subgroup_invocation_id) invocation: u32) {
  subgroup_size = own_size;
  let thread = subgroup * own_size + invocation;
#else
        @builtin(local_invocation_index) thread: u32) {
#end
  let workgroup_number = id.x + id.y * grid.x;
#if MEMBERS == 1
#else
#for m MEMBERS
  member = select(member, ${m}u, workgroup_number >= members[$m].args.first);
#end
  args = members[member].args;
#end
  if (workgroup_number >= args.end) { return; }
  let group = workgroup_number - args.first;
$BODY}
