// One side of attention on cooperative matrices: 0 has queries and keys, and 1 has values and the output. The own rows
// stay in registers, and the other rows pass through workgroup memory. Rows past the edge repeat the last one,
// and get no weight.
const line$I = ${PITCH}u - 1u;
#if TRANSPOSED
const other_line$I = ${BLOCK}u / 8u;
#else
const other_line$I = line$I;
#end
const steps$I = line$I * 8u / ${DEEP}u;
const columns$I = line$I * 8u / ${WIDE}u;
const turns$I = (${BLOCK}u * line$I + ${THREADS}u - 1u) / ${THREADS}u;
var<private> fetched$I: array<vec4<u32>, turns$I>;

fn prefetch$I(batch: u32, head: u32, first: u32, thread: u32) {
  @unroll for (var turn = 0u; turn < turns$I; turn++) {
    let item = thread + turn * ${THREADS}u;
#if TRANSPOSED
    let row = min(first, other_rows() - 1u);
    let column = min(item, ${BLOCK}u * line$I - 1u) * 8u;
#else
    let row = min(first + item / line$I, other_rows() - 1u);
    let column = item % line$I * 8u;
#end
    let at = $OTHER_AT + column;
    fetched$I[turn] = vec4(0u);
    if ((line$I * 8u == ${SIZE}u) | (column < ${SIZE}u)) { fetched$I[turn] = as_words($OTHER_ACCESS(at / 2u)); }
  }
}

fn keep$I(stage: u32, thread: u32) {
  @unroll for (var turn = 0u; turn < turns$I; turn++) {
    let item = thread + turn * ${THREADS}u;
    if (((turn + 1u) * ${THREADS}u <= ${BLOCK}u * line$I) | (item < ${BLOCK}u * line$I)) { tiles[stage + ${START}u + item + item / other_line$I] = fetched$I[turn]; }
  }
}

#if HAS_OWN
var<private> own$I: array<Left, $ROWS * steps$I>;
var<private> products$I: array<Sums, $ROWS * chunk_columns>;

fn load_own$I(batch: u32, head: u32, first: u32, thread: u32) {
  @unroll for (var done = 0u; done < ${OWN}u * line$I; done += ${THREADS}u) {
    let item = min(done + thread, ${OWN}u * line$I - 1u);
    let row = min(first + item / line$I, own_rows() - 1u);
    let column = item % line$I * 8u;
    var words = vec4(0u);
    if ((line$I * 8u == ${SIZE}u) | (column < ${SIZE}u)) { words = as_words($OWN_ACCESS(($OWN_AT + column) / 2u)); }
    tiles[item + item / line$I] = words;
  }
  workgroupBarrier();
  @unroll for (var i = 0u; i < ${ROWS}u * steps$I; i++) {
    own$I[i] = left1((subgroup_row() + i / steps$I * ${HIGH}u) * ${PITCH}u + i % steps$I * ${DEEP}u / 8u, ${PITCH}u);
  }
  workgroupBarrier();
}

// The products of the own rows with a chunk of the block.
fn multiply$I(stage: u32, first: u32) {
  @unroll for (var i = 0u; i < ${ROWS}u * chunk_columns; i++) { products$I[i] = Sums(); }
  @unroll for (var k = 0u; k < steps$I; k++) {
    @unroll for (var j = 0u; j < chunk_columns; j++) {
#if TRANSPOSED
      let other = right0(stage + k * ${DEEP}u * (other_line$I + 1u) + (first + j * ${WIDE}u) / 8u, other_line$I + 1u);
#else
      let other = right1(stage + ${START}u + (first + j * ${WIDE}u) * ${PITCH}u + k * ${DEEP}u / 8u, ${PITCH}u);
#end
      @unroll for (var i = 0u; i < ${ROWS}u; i++) {
        products$I[i * chunk_columns + j] = multiply_add(own$I[i * steps$I + k], other, products$I[i * chunk_columns + j]);
      }
    }
  }
}

// Makes the products the next `weights`.
fn weigh_by$I(thread: u32) {
#if LEFT_ALIKE
  @unroll for (var i = 0u; i < ${ROWS}u * chunk_columns; i++) { weights[i] = as_left(products$I[i]); }
#else
  subgroup_barrier();
  @unroll for (var i = 0u; i < ${ROWS}u * chunk_columns; i++) {
    @unroll for (var element = 0u; element < ${ELEMENTS}u; element++) {
      let row = own_row(thread, i / chunk_columns, slot_of(element));
      narrow_weights[row * weights_pitch + chunk_column(thread, i % chunk_columns, element)] = narrowed(products$I[i][element]);
    }
  }
  subgroup_barrier();
  @unroll for (var i = 0u; i < ${ROWS}u * chunk_steps; i++) {
    weights[i] = weights_at((subgroup_row() + i / chunk_steps * ${HIGH}u) * weights_pitch + i % chunk_steps * ${DEEP}u);
  }
#end
}
#end

#if HAS_RESULT
var<private> sums$I: array<Sums, $ROWS * columns$I>;

fn clear$I() {
  @unroll for (var i = 0u; i < ${ROWS}u * columns$I; i++) { sums$I[i] = Sums(); }
}

// Adds a chunk of the block, multiplied by `weights`.
fn accumulate$I(stage: u32, first: u32) {
  @unroll for (var k = 0u; k < chunk_steps; k++) {
    @unroll for (var j = 0u; j < columns$I; j++) {
      let other = right0(stage + ${START}u + (first + k * ${DEEP}u) * ${PITCH}u + j * ${WIDE}u / 8u, ${PITCH}u);
      @unroll for (var i = 0u; i < ${ROWS}u; i++) {
        sums$I[i * columns$I + j] = multiply_add(weights[i * chunk_steps + k], other, sums$I[i * columns$I + j]);
      }
    }
  }
}

// Each matrix goes through workgroup memory, so that a thread gets eight neighbours.
fn write_result$I(batch: u32, head: u32, first: u32, factor: f32, thread: u32) {
  const pitch = ${WIDE}u / 4u + 2u;
  const per_row = ${WIDE}u / 8u;
  let strip = subgroup_row() * pitch;
  @unroll for (var i = 0u; i < ${ROWS}u * columns$I; i++) {
    store_sums(sums$I[i], strip, pitch);
    subgroup_barrier();
    @unroll for (var done = 0u; done < ${HIGH}u * per_row; done += ${SUBGROUP}u) {
      let item = done + thread % ${SUBGROUP}u;
      let row = first + subgroup_row() + i / columns$I * ${HIGH}u + item / per_row;
      let column = i % columns$I * ${WIDE}u + item % per_row * 8u;
      if ((item < ${HIGH}u * per_row) & (row < own_rows()) & (column < ${SIZE}u)) {
        let low = floats_at(strip + item / per_row * pitch + item % per_row * 2u) * factor;
        let high = floats_at(strip + item / per_row * pitch + item % per_row * 2u + 1u) * factor;
        $RESULT_ACCESS($RESULT_AT + column, low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w);
      }
    }
    subgroup_barrier();
  }
}
#end
