#include "plan/builder.hpp"

#include <algorithm>
#include <deque>

#include "core/dtype.hpp"

namespace frit::plan {

using kernel::Formula;
using kernel::Prim;
using Source = Value::Source;

namespace {

constexpr int max_inline_size = 32;

bool is_uniform(const Value& value) { return value.source == Source::Param || value.source == Source::Inline; }

// The shape with its rows' padding, if it is dense but for a little of that.
std::optional<Shape> padded_shape(const Value& value) {
  constexpr std::int64_t most_padding = 64;
  if (value.shape.size() < 2 || !value.offset.is_zero() || value.shape.back() <= most_padding) return std::nullopt;
  Shape shape = value.shape;
  const std::int64_t length = std::exchange(shape.back(), value.strides.end()[-2]);
  const bool is_padded =
      shape.back() > length && shape.back() < length + most_padding && is_dense(shape, value.strides);
  return is_padded ? std::optional(shape) : std::nullopt;
}

// A layout over the row-major order of `value`, as one over its storage, if no axis of the layout straddles two of its.
std::optional<Value> compose(const Value& value, const Shape& shape, const Strides& strides, std::int64_t start) {
  Shape runs = value.shape;
  Strides run_strides = value.strides;
  Strides* const layout = &run_strides;
  coalesce(runs, {&layout, 1});
  const Strides logical = dense_strides(runs);
  Shape reach(runs.size(), 0);
  Value result = value;
  result.shape = shape;
  result.strides = Strides(shape.size(), 0);
  for (std::size_t run = 0; run < runs.size() && start != 0; ++run) {
    reach[run] = start / logical[run] % runs[run];
    result.offset.constant += reach[run] * run_strides[run];
  }
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] <= 1 || strides[axis] == 0) continue;
    std::size_t run = 0;
    while (run < runs.size() && logical[run] > strides[axis]) ++run;
    if (run == runs.size() || strides[axis] % logical[run] != 0) return std::nullopt;
    const std::int64_t step = strides[axis] / logical[run];
    reach[run] += step * (shape[axis] - 1);
    if (reach[run] >= runs[run]) return std::nullopt;
    result.strides[axis] = step * run_strides[run];
  }
  return result;
}

const Formula& formula_of(Prim prim) {
  static const std::deque<Formula> all{
#define FRIT_ROW(id, ...) Formula(Prim::id),
      FRIT_PRIMITIVES(FRIT_ROW)
#undef FRIT_ROW
  };
  return all[static_cast<std::size_t>(prim)];
}

}  // namespace

Value broadcast(Value value, const Shape& shape) {
  value.strides = broadcast_strides(value.shape, value.strides, shape);
  value.shape = shape;
  return value;
}

Value permute(Value value, const Shape& axes) {
  value.shape = permuted(value.shape, axes);
  value.strides = permuted(value.strides, axes);
  return value;
}

Value insert_axis(Value value, std::size_t axis) {
  value.shape.insert(value.shape.begin() + axis, 1);
  value.strides.insert(value.strides.begin() + axis, 0);
  return value;
}

Value positions(const Shape& shape, AxisMask mask) {
  const Shape counted = reduced_shape(shape, ~mask);
  return broadcast({.source = Source::Index, .dtype = int64, .shape = counted, .strides = dense_strides(counted)},
                   shape);
}

bool is_channels_last(const Value& value) {
  const Shape& shape = value.shape;
  if (value.source != Source::Storage || shape.size() != 4 || shape[1] <= 1 || shape[2] * shape[3] <= 1) return false;
  std::int64_t reach = shape[1];
  for (const std::size_t axis : {3, 2, 0}) {
    if (shape[axis] == 1) continue;
    if (value.strides[axis] < reach) return false;
    reach = value.strides[axis] * (shape[axis] - 1) + 1;
  }
  return value.strides[1] == 1;
}

Builder::Builder(const kernel::Capabilities& capabilities, std::span<const Scalar> params, bool may_assume,
                 std::size_t nodes)
    : capabilities_(capabilities), run_params_(static_cast<int>(params.size())) {
  if (may_assume) out_.known_params = params;
  out_.steps.reserve(nodes);
  out_.storages.reserve(nodes);
  readers_.reserve(nodes);
}

Value Builder::param(int index) { return {.source = Source::Param, .id = index}; }

Value Builder::constant(Scalar value) {
  out_.constants.push_back(value);
  return param(run_params_ + static_cast<int>(out_.constants.size()) - 1);
}

Value Builder::full(const Shape& shape, Scalar value, DType dtype) {
  return broadcast(map(Formula::copy(), dtype, {constant(value)}), shape);
}

Step Builder::formula_step(Step::Kind kind, const Formula& formula, DType compute, Values inputs) {
  Step step{.kind = kind, .formula = &formula, .compute = compute, .size = static_cast<int>(formula.terms().size())};
  for (const Value& input : inputs) {
    if (step.shape.empty()) step.shape = input.shape;
    if (!input.shape.empty()) broadcast_into("plan", step.shape, input.shape);
  }
  for (Value& input : inputs) {
    input.strides = broadcast_strides(input.shape, input.strides, step.shape);
    input.shape = step.shape;
    // Widening loses nothing, so a formula reads the smaller original, and the wide copy may never be stored.
    if (const auto original = narrow_originals_.find(input.id);
        input.source == Source::Storage && original != narrow_originals_.end()) {
      input.id = original->second.id;
      input.dtype = original->second.dtype;
    }
    if (input.source == Source::Inline) step.size += out_.inlined[input.id].size;
  }
  step.inputs = std::move(inputs);
  return step;
}

Value Builder::map(const Formula& formula, DType dtype, Values inputs, std::optional<DType> compute) {
  Step step = formula_step(Step::Kind::Map, formula, widened(compute.value_or(dtype)), std::move(inputs));
  if (std::ranges::all_of(step.inputs, is_uniform) && step.size <= max_inline_size && !step.checks_index()) {
    step.outputs = {{.source = Source::Inline,
                     .id = static_cast<int>(out_.inlined.size()),
                     .dtype = dtype,
                     .shape = step.shape,
                     .strides = Strides(step.shape.size(), 0)}};
    return out_.inlined.emplace_back(std::move(step)).outputs[0];
  }
  int bindings = capabilities_.bindings_for(numel(step.shape) * static_cast<std::int64_t>(item_size(dtype)));
  for (const Value& input : step.inputs) {
    if (input.source == Source::Storage) bindings += capabilities_.bindings_for(out_.storages[input.id].bytes);
  }
  if (bindings > capabilities_.max_bindings && std::ssize(formula.terms()) > formula.arity() + 1) {
    return map_by_primitive(formula, dtype, step.inputs, step.compute);
  }
  const Value result = allocate_for(step.inputs, step.shape, dtype);
  step.outputs = {result};
  add(std::move(step));
  return result;
}

// A formula with more operands than one kernel can bind is taken apart; fusion joins what fits.
Value Builder::map_by_primitive(const Formula& formula, DType dtype, const Values& inputs, DType compute) {
  Values terms;
  for (const Formula::Term& term : formula.terms()) {
    if (term.kind != Formula::Term::Kind::Apply) {
      terms.push_back(term.kind == Formula::Term::Kind::Input ? inputs[term.args[0]] : constant(term.literal));
      continue;
    }
    const kernel::PrimInfo& prim = info(term.prim);
    Values operands;
    for (int i = 0; i < prim.arity; ++i) operands.push_back(terms[term.args[i]]);
    const bool all_bool = std::ranges::all_of(operands, [](const Value& value) { return value.dtype == bool_; });
    const DType result = prim.yields_bool ? bool_ : operand_dtype(term.prim, all_bool, compute);
    terms.push_back(map(formula_of(term.prim), result, std::move(operands), compute));
  }
  return cast(terms.back(), dtype);
}

Value Builder::cast(const Value& value, DType dtype) {
  if (value.dtype == dtype && value.source != Source::Param) return value;
  // Under autocast, a loop converts the same weight in each turn.
  const bool narrows_input = value.source == Source::Storage && out_.storages[value.id].is_input &&
                             value.offset.is_zero() && item_size(dtype) < item_size(value.dtype);
  if (const auto known = narrowed_inputs_.find(value.id); narrows_input && known != narrowed_inputs_.end()) {
    const auto& [strides, narrow] = known->second;
    if (narrow.dtype == dtype && narrow.shape == value.shape && strides == value.strides) return narrow;
  }
  const bool widens = value.source == Source::Storage && dtype == float32 && widened(value.dtype) == float32;
  // Padded rows stay padded, so that readers can take the original instead.
  const std::optional<Shape> padded = widens ? padded_shape(value) : std::nullopt;
  const Value result = padded ? copy(value, dtype, value.strides) : map(Formula::copy(), dtype, {value});
  if (padded) out_.storages[result.id].bytes = numel(*padded) * std::int64_t{sizeof(float)};
  if (narrows_input) narrowed_inputs_[value.id] = {value.strides, result};
  if (widens && value.offset.is_zero() && same_layout(value.shape, value.strides, result.strides))
    narrow_originals_[result.id] = value;
  return result;
}

Value Builder::bitcast(const Value& value, DType dtype) {
  Step step = formula_step(Step::Kind::Bitcast, Formula::copy(), value.dtype, {value});
  const Value result = allocate(value.shape, dtype);
  step.outputs = {result};
  add(std::move(step));
  return result;
}

Value Builder::reduce(Prim reduction, AxisMask axes, const Formula& formula, DType dtype, Values inputs) {
  Step step = formula_step(Step::Kind::Reduce, formula, widened(dtype), std::move(inputs));
  const Shape shape = reduced_shape(step.shape, axes);
  const std::int64_t count = extent(step.shape, axes);
  if (count == 0) return full(shape, identity(reduction, dtype), dtype);
  if (count == 1) return map(formula, dtype, std::move(step.inputs));
  const Value result = allocate(shape, dtype);
  step.reduction = reduction;
  step.outputs = {broadcast(result, step.shape)};
  add(std::move(step));
  return result;
}

Value Builder::reduce(Prim reduction, AxisMask axes, const Value& value) {
  return reduce(reduction, axes, Formula::copy(), value.dtype == bool_ ? bool_ : widened(value.dtype), {value});
}

Value Builder::strided(const Value& value, const Shape& shape, const Strides& strides, kernel::Offset offset) {
  Value view = value;
  view.shape = shape;
  view.strides = Strides(shape.size(), 0);
  if (is_uniform(value) || numel(shape) == 0) return view;
  const bool is_plain = value.offset.is_zero() && is_dense(value.shape, value.strides);
  // Knowing the offset spares a slice the copy of a whole value that has another layout.
  const bool assumes =
      !is_plain && value.source == Source::Storage && offset.param >= 0 && offset.param < std::ssize(out_.known_params);
  if (offset.is_zero() || assumes) {
    if (std::optional<Value> composed = compose(value, shape, strides, offset.resolve(out_.known_params))) {
      if (assumes) out_.assumed.push_back(offset.param);
      return std::move(*composed);
    }
  }
  if (!is_plain) view = clone(value);
  view.shape = shape;
  view.strides = strides;
  view.offset = offset;
  return view;
}

Value Builder::reshape(const Value& value, const Shape& shape) { return strided(value, shape, dense_strides(shape)); }

Value Builder::allocate(const Shape& shape, DType dtype) { return allocate(shape, dtype, dense_strides(shape)); }

Value Builder::allocate_for(const Values& sources, const Shape& shape, DType dtype) {
  const bool channels_last = capabilities_.keeps_channels_last && std::ranges::any_of(sources, is_channels_last);
  return allocate(shape, dtype, channels_last ? kernel::channels_last_strides(shape) : dense_strides(shape));
}

Value Builder::allocate(const Shape& shape, DType dtype, Strides strides) {
  out_.storages.push_back({.bytes = numel(shape) * static_cast<std::int64_t>(item_size(dtype))});
  return {
      .id = static_cast<int>(out_.storages.size()) - 1, .dtype = dtype, .shape = shape, .strides = std::move(strides)};
}

Value Builder::copy(const Value& value, DType dtype, const Strides& strides) {
  Step step = formula_step(Step::Kind::Map, Formula::copy(), widened(dtype), {value});
  const Value result = allocate(value.shape, dtype, strides);
  step.outputs = {result};
  add(std::move(step));
  return result;
}

Value Builder::clone(const Value& value) { return copy(value, value.dtype, dense_strides(value.shape)); }

// The copy waits for the earlier readers of `value`. Otherwise one of them could join the write that follows, and the
// original would have to outlive the copy.
Value Builder::clone_to_update(const Value& value, std::span<Value> sources) {
  if (value.source != Source::Storage) return clone(value);
  for (Value& source : sources) {
    if (source.source == Source::Storage && source.id == value.id && 2 * numel(source.shape) <= numel(value.shape))
      source = clone(source);
  }
  readers_.resize(out_.storages.size());
  const SmallVector<int, 2> earlier = std::exchange(readers_[value.id], {});
  const Value result = clone(value);
  if (const int step = out_.storages[result.id].writer; step >= 0) {
    out_.steps[step].after.assign(earlier.begin(), earlier.end());
    out_.steps[step].is_updated_in_part = true;
  }
  return result;
}

Value Builder::stored(const Value& value) { return value.source == Source::Storage ? value : clone(value); }

Value Builder::stored_as(const Value& value, DType dtype, const Strides& strides) {
  const bool fits =
      value.source == Source::Storage && value.dtype == dtype && same_layout(value.shape, value.strides, strides);
  Value result = fits ? value : copy(value, dtype, strides);
  result.strides = strides;
  return result;
}

void Builder::write(const Value& target, const Value& source, const Strides& strides, kernel::Offset offset) {
  Step step = formula_step(Step::Kind::Map, Formula::copy(), widened(target.dtype), {source});
  step.partial = true;
  step.outputs = {
      {.id = target.id, .dtype = target.dtype, .shape = source.shape, .strides = strides, .offset = offset}};
  add(std::move(step));
}

Value Builder::check(graph::Check::Kind kind) {
  out_.checks.push_back({kind, entry_});
  checking_steps_.push_back(-1);
  return constant(checks() - 1);
}

Step Builder::checking_step(Step::Kind kind, const Value& index, const Value& size, bool wraps) {
  using enum graph::Check::Kind;
  static const Formula wrapped("i, n, check", "check_index(where(i < 0, i + n, i), n, check)");
  static const Formula from_start(Prim::CheckIndex);
  // The upper half of uint64 must not count from the end.
  const auto counted = is_unsigned(index.dtype) ? Unsigned : wraps ? Index : FromStart;
  return formula_step(kind, counted == Index ? wrapped : from_start, int64, {index, size, check(counted)});
}

Value Builder::checked(const Value& index, const Value& size) {
  Step step = checking_step(Step::Kind::Map, index, size, true);
  const Value result = allocate(index.shape, int64);
  step.outputs = {result};
  add(std::move(step));
  return result;
}

Step Builder::indexed_step(Step::Kind kind, const Value& indexed, std::size_t axis, const Value& index, Bounds bounds) {
  // Idle threads may read an index that has been overwritten, so even a known one is kept inside.
  static const Formula inside("i, n", "where((i >= 0) & (i < n), i, 0)");
  const Value size = constant(indexed.shape[axis]);
  Step step = bounds == Bounds::Known ? formula_step(kind, inside, int64, {index, size})
                                      : checking_step(kind, index, size, bounds == Bounds::Wrap);
  step.index_step = indexed.strides[axis];
  Value across = indexed;
  across.shape[axis] = 1;
  (kind == Step::Kind::Gather ? step.inputs : step.outputs).push_back(broadcast(across, index.shape));
  return step;
}

Value Builder::gather(const Value& source, std::size_t axis, const Value& index, Bounds bounds) {
  Step step = indexed_step(Step::Kind::Gather, stored(source), axis, index, bounds);
  const Value result = allocate(index.shape, source.dtype);
  step.outputs = {result};
  add(std::move(step));
  return result;
}

void Builder::scatter(const Value& target, std::size_t axis, const Value& index, const Value& updates,
                      std::optional<Prim> combine, bool wraps) {
  Step step = indexed_step(combine ? Step::Kind::CombineAt : Step::Kind::StoreAt, target, axis, index,
                           wraps ? Bounds::Wrap : Bounds::FromStart);
  step.reduction = combine.value_or(Prim::Add);
  step.inputs.push_back(updates);
  step.partial = true;
  add(std::move(step));
}

void Builder::close_kernel(const Value& value) {
  if (value.source == Source::Storage && out_.storages[value.id].writer >= 0)
    out_.steps[out_.storages[value.id].writer].closes_kernel = true;
}

// Neighbouring checks are looked at by one step.
Value Builder::has_failed(const Shape& shape, const Value& earlier) {
  static const Formula either(Prim::Or);
  Value found = broadcast(map(Formula::copy(), bool_, {earlier}), shape);
  // An optimizer's updates wait for this step, which keeps them together for a batch.
  if (seen_checks_.empty() && shape.empty()) return clone(found);
  for (auto first = seen_checks_.begin(); first != seen_checks_.end();) {
    Step step{.kind = Step::Kind::Fault, .shape = shape, .outputs = {allocate(shape, bool_)}};
    auto next = first;
    for (; next != seen_checks_.end() && *next - *first == next - first; ++next) {
      if (checking_steps_[*next] >= 0) step.after.push_back(checking_steps_[*next]);
    }
    step.inputs = {broadcast(constant(*first | (std::int64_t{next[-1]} + 1) << 32), shape)};
    const Value in_range = step.outputs[0];
    add(std::move(step));
    found = map(either, bool_, {found, in_range});
    first = next;
  }
  return found;
}

void Builder::add(Step step) {
  if (numel(step.shape) == 0) return;
  const auto index = static_cast<int>(out_.steps.size());
  step.origin = entry_;
  step.opens_phase = std::exchange(opens_phase_, false);
  if (step.checks_index() || (step.anchor && step.anchor->check >= 0)) checking_steps_.back() = index;
  readers_.resize(out_.storages.size());
  for (Value& input : step.inputs) {
    if (input.source != Source::Storage) continue;
    input.writer = out_.storages[input.id].writer;
    readers_[input.id].push_back(index);
  }
  for (const Value& output : step.outputs) {
    const int earlier = std::exchange(out_.storages[output.id].writer, index);
    if (earlier >= 0) step.after.push_back(earlier);
  }
  out_.steps.push_back(std::move(step));
}

Value Builder::input(const Shape& shape, DType dtype, bool held) {
  const Value value = allocate(shape, dtype);
  Storage& storage = out_.storages[value.id];
  storage.entry = entry_;
  storage.is_input = true;
  storage.held = held;
  return value;
}

Value Builder::settle(const Value& value) {
  if (value.source != Source::Storage || !value.offset.is_zero() || !is_dense(value.shape, value.strides))
    return clone(value);
  const Storage& storage = out_.storages[value.id];
  const bool whole = storage.bytes == numel(value.shape) * static_cast<std::int64_t>(item_size(value.dtype));
  return whole && storage.entry < 0 ? value : clone(value);
}

void Builder::keep(const Value& value) {
  if (value.source == Source::Storage && !out_.storages[value.id].is_input) out_.storages[value.id].kept = true;
}

Value Builder::output(const Value& value) {
  const Value result = settle(value);
  out_.storages[result.id].entry = entry_;
  out_.storages[result.id].held = true;
  return result;
}

// No step reads the result, so its two writes need no order, and can share a kernel.
void Builder::output(const Value& real, const Value& imaginary) {
  Shape pairs = real.shape;
  pairs.push_back(2);
  const Value result = allocate(pairs, real.dtype);
  const Strides strides(result.strides.begin(), result.strides.end() - 1);
  Storage& storage = out_.storages[result.id];
  storage.entry = entry_;
  storage.held = true;
  write(result, real, strides, {});
  storage.writer = -1;
  write(result, imaginary, strides, {.constant = 1});
}

Steps Builder::finish() {
  link_readers(out_);
  return std::move(out_);
}

}  // namespace frit::plan
