// Operators that only rearrange elements.
#include <algorithm>

#include "onnx/operators/common.hpp"
#include "onnx/operators/host.hpp"

namespace frit::onnx::importer {
namespace {

Value run_shape(NodeContext& c) {
  const std::int64_t rank = c.rank(0);
  const auto place = [&](std::int64_t axis) {
    return std::clamp<std::int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  return host::integers(part_of(c.shape(0), place(c.integer("start")), place(c.integer("end", rank))));
}

Value reshaped(const NodeContext& c, const Shape& shape) {
  const Value& x = c.value(0);
  if (c.on_host() && shape.size() <= max_rank) return {x.dtype(), shape, x.known->items};
  return reshape(c[0], shape);
}

Value run_reshape(NodeContext& c) {
  const Shape& from = c.shape(0);
  const Shape given = c.read_integers(1);
  Shape shape = given;
  for (std::size_t i = 0; i < std::min(shape.size(), from.size()) && !c.flag("allowzero"); ++i) {
    if (shape[i] == 0) shape[i] = from[i];
  }
  if (auto* const open = std::ranges::find(shape, -1); open != shape.end()) {
    *open = 1;
    *open = numel(from) / std::max<std::int64_t>(product(shape), 1);
  }
  if (product(shape) != numel(from)) fail<ShapeError>("shape ", from, " cannot become ", given);
  return reshaped(c, shape);
}

Value run_flatten(NodeContext& c) {
  const std::int64_t given = c.integer("axis", 1);
  const std::int64_t axis = given == c.rank(0) ? given : axis_in(given, c.rank(0));
  return reshaped(c, {numel(part_of(c.shape(0), 0, axis)), numel(part_of(c.shape(0), axis))});
}

Value run_squeeze(NodeContext& c) {
  const Shape& from = c.shape(0);
  const Shape given = c.read_integers(1, "axes");
  const Shape axes = axes_in(given, c.rank(0));
  Shape shape;
  for (std::int64_t axis = 0; axis < c.rank(0); ++axis) {
    const bool is_named = std::ranges::find(axes, axis) != axes.end();
    if (is_named && from[axis] != 1 && !given.empty())
      fail<ShapeError>("axis ", axis, " of shape ", from, " does not have size 1");
    if (!is_named || from[axis] != 1) shape.push_back(from[axis]);
  }
  return reshaped(c, shape);
}

Value run_unsqueeze(NodeContext& c) {
  const Shape given = c.read_integers(1, "axes");
  if (given.empty()) return c.value(0);
  if (given.size() > max_rank) fail<ShapeError>("it adds ", given.size(), " axes; the most is ", max_rank);
  Shape axes = axes_in(given, c.rank(0) + std::ssize(given));
  std::ranges::sort(axes);
  Shape shape = c.shape(0);
  for (const std::int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
  return reshaped(c, shape);
}

Value run_transpose(NodeContext& c) {
  Shape order = sized("perm", axes_in(c.integers("perm"), c.rank(0)), c.rank(0));
  if (c.integers("perm").empty()) std::ranges::reverse(order);
  if (!c.on_host()) return permute_dims(c[0], order);
  const Shape own = host::strides_of(c.shape(0));
  Shape shape;
  Shape strides;
  for (const std::int64_t axis : order) {
    shape.push_back(c.shape(0)[axis]);
    strides.push_back(own[axis]);
  }
  return host::strided(*c.value(0).known, shape, strides);
}

Value concat_on_host(const NodeContext& c, std::int64_t axis) {
  const Value& first = c.value(0);
  Shape shape = with_size(first.shape(), axis, 0);
  const Shape others = shape;
  for (std::size_t i = 0; i < c.count(); ++i) {
    if (c.value(i).dtype() != first.dtype() || c.rank(i) != c.rank(0) || with_size(c.shape(i), axis, 0) != others)
      return {};
    shape[axis] += c.shape(i)[axis];
    if (product(shape) > most_known) return {};
  }
  Scalars items;
  const std::int64_t rows = numel(shape) == 0 ? 0 : numel(part_of(shape, 0, axis));
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::size_t i = 0; i < c.count(); ++i) {
      const Scalars& part = c.value(i).known->items;
      const std::int64_t length = std::ssize(part) / rows;
      items.insert(items.end(), part.begin() + row * length, part.begin() + (row + 1) * length);
    }
  }
  return {first.dtype(), shape, std::move(items)};
}

Value run_concat(NodeContext& c) {
  const std::int64_t axis = axis_in(c.integer("axis"), c.rank(0));
  if (c.count() == 1) return c.value(0);
  if (Value result = c.on_host() ? concat_on_host(c, axis) : Value(); result.defined()) return result;
  Tensors parts;
  for (std::size_t i = 0; i < c.count(); ++i) parts.push_back(c[i]);
  return concat(parts, axis);
}

// `count` elements of one axis.
struct Run {
  std::int64_t axis;
  std::int64_t start;
  std::int64_t count;
  std::int64_t step = 1;
};

Value take_runs(const NodeContext& c, std::span<const Run> runs) {
  if (!c.on_host()) {
    Indices items;
    items.assign(c.rank(0), Slice{});
    for (const auto [axis, start, count, step] : runs) {
      const std::int64_t stop = start + count * step;
      items[axis] = count == 0 ? Slice{0, 0} : Slice{start, stop < 0 ? std::nullopt : std::optional(stop), step};
    }
    return c[0][items];
  }
  Shape shape = c.shape(0);
  Shape strides = host::strides_of(shape);
  std::int64_t offset = 0;
  for (const auto [axis, start, count, step] : runs) {
    offset += start * strides[axis];
    strides[axis] *= step;
    shape[axis] = count;
  }
  return host::strided(*c.value(0).known, shape, strides, offset);
}

Value run_slice(NodeContext& c) {
  const Shape starts = c.read_integers(1, "starts");
  const std::int64_t count = std::ssize(starts);
  const Shape ends = sized("ends", c.read_integers(2, "ends"), count);
  const Shape given = c.read_integers(3, "axes");
  const Shape axes = sized("axes", part_of(axes_in(given, c.rank(0)), 0, given.empty() ? count : max_rank), count);
  const Shape steps = sized("steps", c.has(4) ? c.read_integers(4) : Shape(), count, 1);
  SmallVector<Run, 2> runs;
  for (std::int64_t i = 0; i < count; ++i) {
    const std::int64_t size = c.shape(0)[axes[i]];
    if (steps[i] == 0) fail<ValueError>("a step is 0");
    const std::int64_t step = std::clamp(steps[i], -size - 1, size + 1);
    const auto place = [&](std::int64_t at, std::int64_t least) {
      return std::min(std::max(at < 0 ? at + size : at, least), step > 0 ? size : size - 1);
    };
    const std::int64_t start = place(starts[i], 0);
    const std::int64_t distance = (place(ends[i], step > 0 ? 0 : -1) - start) * (step > 0 ? 1 : -1);
    runs.push_back({axes[i], start, distance > 0 ? ceil_div(distance, std::abs(step)) : 0, step});
  }
  return take_runs(c, {runs.data(), runs.size()});
}

Value run_split(NodeContext& c) {
  const std::int64_t axis = axis_in(c.integer("axis"), c.rank(0));
  const std::int64_t size = c.shape(0)[axis];
  const auto parts = static_cast<std::int64_t>(c.output_count());
  if (c.integer("num_outputs", parts) != parts)
    fail<ValueError>("num_outputs is not the ", parts, " outputs that it has");
  const Shape sizes = c.read_integers(1, "split");
  if (!sizes.empty()) sized("split", sizes, parts);
  Values results;
  std::int64_t start = 0;
  for (std::int64_t i = 0; i < parts; ++i) {
    const Run run{axis, start, sizes.empty() ? std::min(ceil_div(size, parts), size - start) : sizes[i]};
    if (run.count < 0 || run.count > size - start || (i == parts - 1 && start + run.count != size))
      fail<ShapeError>("the parts ", sizes, " do not add up to axis ", axis, " of shape ", c.shape(0));
    results.push_back(take_runs(c, {&run, 1}));
    start += run.count;
  }
  return c.set_all(std::move(results));
}

Value run_expand(NodeContext& c) {
  const Shape given = c.read_integers(1);
  product(given);
  const Shape shape = broadcast_shapes({c.shape(0), given});
  if (Value result = c.on_host() ? host::expanded(*c.value(0).known, shape) : Value(); result.defined()) return result;
  return broadcast_to(c[0], shape);
}

Value run_tile(NodeContext& c) {
  const Shape counts = sized("repeats", c.read_integers(1), c.rank(0));
  product(joined(counts, c.shape(0)));
  return tile(c[0], counts);
}

Value run_pad(NodeContext& c) {
  const Shape axes = axes_in(c.has(3) ? c.read_integers(3) : Shape(), c.rank(0));
  const Shape pads = sized("pads", c.read_integers(1, "pads"), 2 * std::ssize(axes));
  std::vector<PadWidth> widths(c.rank(0));
  for (std::size_t i = 0; i < axes.size(); ++i) widths[axes[i]] = {pads[i], pads[axes.size() + i]};
  const std::string_view mode = c.word("mode", "constant");
  PadOptions options{.value = c.has_attribute("value") ? Scalar(c.real("value")) : Scalar(0)};
  if (c.has(2) && numel(c.shape(2)) > 0) options.value = c.read_number(2);
  if (mode == "reflect") options.mode = PadMode::Reflect;
  if (mode == "edge") options.mode = PadMode::Edge;
  if (mode == "wrap") options.mode = PadMode::Wrap;
  return crop_or_pad(c[0], widths, options);
}

Value run_center_crop_pad(NodeContext& c) {
  const Shape axes = axes_in(c.integers("axes"), c.rank(0));
  const Shape sizes = sized("shape", c.read_integers(1), std::ssize(axes));
  product(sizes);
  std::vector<PadWidth> widths(c.rank(0));
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const std::int64_t more = sizes[i] - c.shape(0)[axes[i]];
    widths[axes[i]] = {more / 2, more - more / 2};
  }
  return crop_or_pad(c[0], widths);
}

Value run_depth_to_space(NodeContext& c) {
  const Tensor x = c.ranked(0, 4);
  const std::int64_t block = positive("blocksize", c.integer("blocksize"));
  const std::int64_t channels = x.size(1) / (block * block);
  const Tensor blocks =
      c.word("mode") == "CRD"
          ? permute_dims(reshape(x, {x.size(0), channels, block, block, x.size(2), x.size(3)}), {0, 1, 4, 2, 5, 3})
          : permute_dims(reshape(x, {x.size(0), block, block, channels, x.size(2), x.size(3)}), {0, 3, 4, 1, 5, 2});
  return flatten(flatten(blocks, 4, 5), 2, 3);
}

Value run_space_to_depth(NodeContext& c) {
  const Tensor x = c.ranked(0, 4);
  const std::int64_t block = positive("blocksize", c.integer("blocksize"));
  const Tensor blocks = reshape(x, {x.size(0), x.size(1), x.size(2) / block, block, x.size(3) / block, block});
  return flatten(permute_dims(blocks, c.word("mode") == "CRD" ? Shape{0, 1, 3, 5, 2, 4} : Shape{0, 3, 5, 1, 2, 4}), 1,
                 3);
}

Value run_trilu(NodeContext& c) {
  const Tensor x = c.ranked(0, 2, max_rank);
  const std::int64_t offset = c.has(1) ? std::clamp(c.read_integer(1), -x.size(-2) - 1, x.size(-1) + 1) : 0;
  return c.flag("upper", true) ? triu(x, offset) : tril(x, offset);
}

constexpr int moves = Folds | Moves;
constexpr int moves_anywhere = Host | Moves;

constexpr Operator table[]{
    {"CenterCropPad", run_center_crop_pad, 2, 2, "axes", moves, 0b10},
    {"Concat", run_concat, 1, any_number, "axis!", moves_anywhere},
    {"DepthToSpace", run_depth_to_space, 1, 1, "blocksize! mode=DCR|CRD", moves},
    {"Expand", run_expand, 2, 2, "", Grows | Moves, 0b10},
    {"Flatten", run_flatten, 1, 1, "axis", moves_anywhere},
    {"Identity", [](NodeContext& c) { return c.value(0); }, 1, 1, "", moves_anywhere},
    {"Pad", run_pad, 1, 4, "mode=constant|reflect|edge|wrap pads value", moves, 0b1110},
    {"Reshape", run_reshape, 2, 2, "allowzero", moves_anywhere, 0b10},
    {"Shape", run_shape, 1, 1, "start end", Folds | Measures | WideIntegers},
    {"Size", [](NodeContext& c) { return Value(int64, {}, {numel(c.shape(0))}); }, 1, 1, "", Folds | Measures},
    {"Slice", run_slice, 1, 5, "starts ends axes", moves_anywhere | WideIntegers, 0b11110},
    {"SpaceToDepth", run_space_to_depth, 1, 1, "blocksize! mode=DCR|CRD", moves},
    {"Split", run_split, 1, 2, "axis num_outputs split", moves_anywhere, 0b10},
    {"Squeeze", run_squeeze, 1, 2, "axes", moves_anywhere, 0b10},
    {"Tile", run_tile, 2, 2, "", moves, 0b10},
    {"Transpose", run_transpose, 1, 1, "perm", moves_anywhere},
    {"Trilu", run_trilu, 1, 2, "upper", moves, 0b10},
    {"Unsqueeze", run_unsqueeze, 1, 2, "axes", moves_anywhere, 0b10},
};

}  // namespace

Operators layout_operators() { return table; }

}  // namespace frit::onnx::importer
