#include "onnx/operators/common.hpp"
#include "onnx/operators/host.hpp"

namespace frit::onnx::importer {
namespace {

std::int64_t position_in(const NodeContext& c, std::int64_t axis, std::int64_t index) {
  const std::int64_t size = c.shape(0)[axis];
  if (index < -size || index >= size)
    fail<IndexError>(c.step().label(), ": index ", index, " is out of range for axis ", axis, " of shape ", c.shape(0));
  return index < 0 ? index + size : index;
}

Value run_gather(NodeContext& c) {
  const Shape& from = c.shape(0);
  const std::int64_t axis = axis_in(c.integer("axis"), c.rank(0));
  const Shape shape = joined(joined(part_of(from, 0, axis), c.shape(1)), part_of(from, axis + 1));
  if (c.on_host() && product(shape) <= most_known && numel(shape) > 0 && shape.size() <= max_rank) {
    const Scalars& source = c.value(0).known->items;
    const std::int64_t length = numel(part_of(from, axis + 1));
    Scalars items;
    for (std::int64_t row = 0; row < numel(part_of(from, 0, axis)); ++row) {
      for (const std::int64_t index : c.read_integers(1)) {
        const auto start = source.begin() + (row * from[axis] + position_in(c, axis, index)) * length;
        items.insert(items.end(), start, start + length);
      }
    }
    return {c.value(0).dtype(), shape, std::move(items)};
  }
  if (c.value(1).is_number()) return reshape(sliced(c[0], axis, position_in(c, axis, c.read_integers(1)[0])), shape);
  return take(c[0], c[1], axis);
}

Value run_gather_nd(NodeContext& c) {
  const Tensor indices = c.ranked(1, 1, max_rank);
  const std::int64_t batch = c.integer("batch_dims");
  if (indices.size(-1) > 0) return gather_nd(c[0], indices, batch);
  // No coordinates pick everything.
  const Shape rows = part_of(indices.shape(), 0, indices.ndim() - 1);
  if (batch < 0 || batch > std::min(c.rank(0), indices.ndim() - 1))
    fail<ValueError>("batch_dims ", batch, " is out of range");
  const Shape rest = part_of(c.shape(0), batch);
  return broadcast_to(reshape(c[0], joined(joined(part_of(c.shape(0), 0, batch), Shape(rows.size() - batch, 1)), rest)),
                      joined(rows, rest));
}

Tensor scattered(const NodeContext& c, const Tensor& x, std::int64_t axis, const Tensor& index, const Tensor& updates) {
  using enum ScatterReduction;
  const std::string_view name = c.word("reduction", "none");
  if (name == "none") return scatter(x, axis, index, updates);
  const ScatterReduction reduction = name == "add"   ? Sum
                                     : name == "mul" ? Prod
                                     : name == "max" ? Max
                                     : name == "min" ? Min
                                                     : Mean;
  return scatter_reduce(x, axis, index, updates, reduction);
}

Value run_scatter_elements(NodeContext& c) { return scattered(c, c[0], c.integer("axis"), c[1], c[2]); }

Value run_scatter_nd(NodeContext& c) {
  const Tensor x = c[0];
  const Tensor indices = c.ranked(1, 1, max_rank).to(int64);
  const std::int64_t depth = indices.size(-1);
  const Shape points = part_of(indices.shape(), 0, indices.ndim() - 1);
  if (depth > x.ndim() || c.shape(2) != joined(points, part_of(x.shape(), depth)))
    fail<ShapeError>("indices of shape ", indices.shape(), " and updates of shape ", c.shape(2), " do not fit shape ",
                     x.shape());
  const std::int64_t rows = numel(part_of(x.shape(), 0, depth));
  Tensor row = zeros(points, {int64});
  Tensor is_inside = ones({}, {bool_});
  for (std::int64_t axis = 0; axis < depth; ++axis) {
    const Tensor at = sliced(indices, -1, axis);
    row = row * x.size(axis) + where(at < 0, at + x.size(axis), at);
    is_inside = is_inside & (at >= -x.size(axis)) & (at < x.size(axis));
  }
  const Shape shape{numel(points), numel(part_of(x.shape(), depth))};
  const Tensor index = broadcast_to(reshape(where(is_inside, row, rows), {shape[0], 1}), shape);
  return reshape(scattered(c, reshape(x, {rows, shape[1]}), 0, index, reshape(c[2], shape)), x.shape());
}

Value run_tensor_scatter(NodeContext& c) {
  const Tensor cache = c[0];
  const Tensor update = c.ranked(1, cache.ndim());
  const std::int64_t axis = axis_in(c.integer("axis", -2), cache.ndim());
  Tensor index = along(arange(update.size(axis)), axis, cache.ndim());
  if (c.has(2)) index = index + along(c[2], 0, cache.ndim());
  if (c.word("mode") == "circular") index = index % cache.size(axis);
  return scatter(cache, axis, broadcast_to(index, update.shape()), update);
}

Value run_compress(NodeContext& c) {
  const Tensor chosen = nonzero(c.ranked(1, 1))[0];
  return c.has_attribute("axis") ? take(c[0], chosen, c.integer("axis")) : take(flatten(c[0]), chosen);
}

Value run_non_zero(NodeContext& c) {
  if (c.rank(0) > 0) return stack(nonzero(c[0]));
  return zeros({0, nonzero(flatten(c[0]))[0].numel()}, {int64});
}

Value run_top_k(NodeContext& c) {
  const std::int64_t k = c.has(1) ? c.read_integer(1) : c.integer("k");
  const auto [values, indices] = topk(c[0], k, c.integer("axis", -1), {c.flag("largest", true)});
  c.set(1, indices);
  return values;
}

Value run_unique(NodeContext& c) {
  constexpr std::int64_t most_columns = 4096;
  const Tensor x = c.has_attribute("axis") ? c[0] : flatten(c[0]);
  const std::int64_t axis = axis_in(c.integer("axis"), x.ndim());
  const std::int64_t count = x.size(axis);
  const Tensor rows = reshape(moveaxis(x, axis, 0), {count, numel(with_size(x.shape(), axis, 1))});
  if (rows.size(1) > most_columns)
    fail<ShapeError>("frit compares slices of up to ", most_columns, " elements, not ", rows.size(1));
  Tensor order = arange(count);
  if (count == 0) return c.set_all({x, order, order, order});
  for (std::int64_t column = rows.size(1); column-- > 0;)
    order = take(order, argsort(take(sliced(rows, 1, column), order)));
  const Tensor sorted = take(rows, order);
  const Tensor is_new = concat({ones({1}, {bool_}), any(sorted[Slice{1}] != sorted[Slice{0, -1}], 1)});
  const Tensor starts = nonzero(is_new)[0];
  Tensor first = take(order, starts);
  Tensor inverse = scatter(order, 0, order, cumsum(is_new, 0) - 1);
  Tensor counts = diff(concat({starts, full({1}, count)}));
  if (!c.flag("sorted", true)) {
    const Tensor by_place = argsort(first);
    first = take(first, by_place);
    counts = take(counts, by_place);
    inverse = take(argsort(by_place), inverse);
  }
  return c.set_all({take(x, first, axis), first, inverse, counts});
}

Value run_reverse_sequence(NodeContext& c) {
  const Tensor x = c.ranked(0, 2, max_rank);
  const std::int64_t time = c.integer("time_axis");
  const Tensor steps = along(arange(x.size(time)), time, x.ndim());
  const Tensor lengths = along(c[1], c.integer("batch_axis", 1), x.ndim());
  return take_along_axis(x, where(steps < lengths, lengths - 1 - steps, steps), time);
}

constexpr Operator table[]{
    {"Compress", run_compress, 2, 2, "axis", Folds},
    {"Gather", run_gather, 2, 2, "axis", Host},
    {"GatherElements", [](NodeContext& c) -> Value { return gather(c[0], c.integer("axis"), c[1]); }, 2, 2, "axis",
     Folds},
    {"GatherND", run_gather_nd, 2, 2, "batch_dims", Folds},
    {"NonZero", run_non_zero, 1, 1, "", Folds},
    {"ReverseSequence", run_reverse_sequence, 2, 2, "batch_axis time_axis"},
    {"Scatter", run_scatter_elements, 3, 3, "axis", Folds},
    {"ScatterElements", run_scatter_elements, 3, 3, "axis reduction=none|add|mul|max|min|mean", Folds},
    {"ScatterND", run_scatter_nd, 3, 3, "reduction=none|add|mul|max|min|mean", Folds},
    {"TensorScatter", run_tensor_scatter, 2, 3, "axis mode=linear|circular"},
    {"TopK", run_top_k, 1, 2, "axis k largest sorted", 0, 0b10},
    {"Unique", run_unique, 1, 1, "axis sorted"},
};

}  // namespace

Operators indexing_operators() { return table; }

}  // namespace frit::onnx::importer
