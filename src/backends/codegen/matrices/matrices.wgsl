// Cooperative matrices, and the workgroup memory that they are loaded from. A subgroup multiplies HIGH x DEEP by
// DEEP x WIDE. `at` and `pitch` count vectors, of eight factors or four sums.
var<workgroup> tiles: array<vec4<u32>, $VECTORS>;

@glsl alias Narrow = ${DTYPE}_t;
@glsl alias Left = coopmat<${DTYPE}_t, gl_ScopeSubgroup, $HIGH, $DEEP, gl_MatrixUseA>;
@glsl alias Right = coopmat<${DTYPE}_t, gl_ScopeSubgroup, $DEEP, $WIDE, gl_MatrixUseB>;
@glsl alias Sums = coopmat<float, gl_ScopeSubgroup, $HIGH, $WIDE, gl_MatrixUseAccumulator>;
@glsl const subgroup: u32 = gl_SubgroupID;
@glsl const by_rows: i32 = gl_CooperativeMatrixLayoutRowMajor;
@glsl const by_columns: i32 = gl_CooperativeMatrixLayoutColumnMajor;

// With 1 in its name, a factor lies along the sum in memory, and with 0 across it.
@glsl fn left1(at: u32, pitch: u32) -> Left { Left loaded; coopMatLoad(loaded, tiles, at, pitch, by_rows); return loaded; }
@glsl fn left0(at: u32, pitch: u32) -> Left { Left loaded; coopMatLoad(loaded, tiles, at, pitch, by_columns); return loaded; }
@glsl fn right1(at: u32, pitch: u32) -> Right { Right loaded; coopMatLoad(loaded, tiles, at, pitch, by_columns); return loaded; }
@glsl fn right0(at: u32, pitch: u32) -> Right { Right loaded; coopMatLoad(loaded, tiles, at, pitch, by_rows); return loaded; }
@glsl fn load_sums(at: u32, pitch: u32) -> Sums { Sums loaded; coopMatLoad(loaded, tiles, at, pitch, by_rows); return loaded; }
@glsl fn store_sums(sums: Sums, at: u32, pitch: u32) { coopMatStore(sums, tiles, at, pitch, by_rows); }
@glsl fn multiply_add(a: Left, b: Right, sums: Sums) -> Sums { return coopMatMulAdd(a, b, sums); }
@glsl fn subgroup_barrier() { subgroupBarrier(); }

fn as_words(items: array<i32, 4>) -> vec4<u32> { return vec4<u32>(vec4(items[0], items[1], items[2], items[3])); }
fn floats_at(at: u32) -> vec4<f32> { return bitcast<vec4<f32>>(tiles[at]); }
