// Slices, and the writes that give a handle a new value.
#include <algorithm>
#include <numeric>

#include "core/placement.hpp"
#include "ops/array/indexed.hpp"
#include "ops/array/strided.hpp"
#include "ops/recording/operation_with.hpp"
#include "ops/recording/tracer.hpp"

namespace frit {
namespace {

using autograd::Backward;
using autograd::differentiable;
using graph::Layout;
using namespace ops;

void append_slice(Layout& result, const Slice& slice, std::int64_t size, std::int64_t stride) {
  if (slice.step == 0) fail<ValueError>("index: a slice's step cannot be 0");
  const std::int64_t step = std::clamp(slice.step, -size - 1, size + 1);
  const std::int64_t low = step > 0 ? 0 : -1;
  const auto bound = [&](std::optional<std::int64_t> given, bool at_top) {
    if (!given) return at_top ? size + low : low;
    return std::clamp(*given < 0 ? *given + size : *given, low, size + low);
  };
  const std::int64_t start = bound(slice.start, step < 0);
  const std::int64_t distance = (bound(slice.stop, step > 0) - start) * (step > 0 ? 1 : -1);
  const std::int64_t count = distance > 0 ? ceil_div(distance, std::abs(step)) : 0;
  result.shape.push_back(count);
  result.strides.push_back(count > 1 ? stride * step : stride);
  result.offset += count > 0 ? start * stride : 0;
  result.partial = result.partial || count != size || step < 0;
}

}  // namespace

Layout ops::indexed(const Layout& layout, const Indices& indices) {
  const auto count = [&]<class Kind>(Kind) {
    return static_cast<std::size_t>(
        std::ranges::count_if(indices, [](const Index& index) { return std::holds_alternative<Kind>(index.item()); }));
  };
  const std::size_t rank = layout.shape.size();
  const std::size_t named = count(std::int64_t{}) + count(Slice{});
  if (named > rank) fail<IndexError>("index: ", named, " indices are too many for shape ", layout.shape);
  if (count(ellipsis) > 1) fail<IndexError>("index: only one ellipsis is allowed");
  Layout result{.offset = layout.offset, .partial = layout.partial};
  std::size_t axis = 0;
  const auto keep_until = [&](std::size_t end) {
    for (; axis < end; ++axis) append_slice(result, {}, layout.shape[axis], layout.strides[axis]);
  };
  for (const Index& index : indices) {
    if (const auto* position = std::get_if<std::int64_t>(&index.item())) {
      const std::int64_t size = layout.shape[axis];
      if (*position < -size || *position >= size)
        fail<IndexError>("index: ", *position, " is out of range for axis ", axis, " of shape ", layout.shape);
      result.offset += (*position < 0 ? *position + size : *position) * layout.strides[axis++];
      result.partial = result.partial || size > 1;
    } else if (const auto* slice = std::get_if<Slice>(&index.item())) {
      append_slice(result, *slice, layout.shape[axis], layout.strides[axis]);
      ++axis;
    } else if (std::holds_alternative<NewAxis>(index.item())) {
      append_slice(result, {}, 1, 0);
    } else {
      keep_until(axis + rank - named);
    }
  }
  keep_until(rank);
  check_shape("index", result.shape);
  return result;
}

bool ops::has_tensor(const Indices& indices) {
  return std::ranges::any_of(
      indices, [](const Index& index) { return std::holds_alternative<std::shared_ptr<const Tensor>>(index.item()); });
}

namespace {

// Where in its target a value is written. The offset is a scalar, so that it may change between runs of a plan.
struct Region {
  bool is_aligned;
  Strides strides;
};

Region region_of(const Layout& layout) { return {layout.offset % kernel::Offset::alignment == 0, layout.strides}; }

struct AssembleAttributes {
  bool covers_result;
  std::vector<Region> regions;
};

constexpr OperationWith<Region> set_op{{.name = "set", .complex = ComplexInputs::Componentwise},
                                       [](Builder& builder, const Call& call, const Region& attributes) -> Values {
                                         Value source = call.inputs[1];
                                         const Value target = builder.clone_to_update(call.inputs[0], {&source, 1});
                                         builder.write(
                                             target, source, attributes.strides,
                                             {.param = call.scalars[0].id, .param_aligned = attributes.is_aligned});
                                         return {target};
                                       }};

constexpr OperationWith<AssembleAttributes> assemble_op{
    {.name = "index gradient", .complex = ComplexInputs::Componentwise},
    [](Builder& builder, const Call& call, const AssembleAttributes& attributes) -> Values {
      const Value target = attributes.covers_result ? builder.allocate(call.shape, call.dtype)
                                                    : builder.clone(builder.full(call.shape, 0, call.dtype));
      for (std::size_t i = 0; i < call.inputs.size(); ++i) {
        const Region& region = attributes.regions[i];
        builder.write(target, call.inputs[i], region.strides,
                      {.param = call.scalars[i].id, .param_aligned = region.is_aligned});
      }
      return {target};
    }};

// The least and greatest index on each axis of a dense tensor that some regions reach.
class Bounds {
 public:
  Bounds(const Shape& shape, const Layout& region) {
    std::int64_t first = region.offset;
    std::int64_t last = region.offset;
    for (std::size_t axis = 0; axis < region.shape.size(); ++axis)
      (region.strides[axis] < 0 ? first : last) += region.strides[axis] * (region.shape[axis] - 1);
    for (std::size_t axis = shape.size(); axis-- > 0; first /= shape[axis], last /= shape[axis])
      ranges_.emplace_back(first % shape[axis], last % shape[axis]);
  }

  // False, and no change, if they may overlap.
  bool absorb(const Bounds& other) {
    const auto meet = [](const Range& a, const Range& b) { return a.first <= b.second && b.first <= a.second; };
    if (std::ranges::equal(ranges_, other.ranges_, meet)) return false;
    for (std::size_t i = 0; i < ranges_.size(); ++i)
      ranges_[i] = {std::min(ranges_[i].first, other.ranges_[i].first),
                    std::max(ranges_[i].second, other.ranges_[i].second)};
    return true;
  }

 private:
  using Range = std::pair<std::int64_t, std::int64_t>;
  std::vector<Range> ranges_;
};

// Writes leading slices to a new tensor, for as long as they do not overlap, and drops them from the list.
Tensor assemble(const Layout& layout, const Shape& stored, std::span<const SliceGradient>& slices) {
  const Tensor& first = slices[0].gradient;
  std::optional<Bounds> taken;
  AssembleAttributes attributes{};
  std::vector<std::pair<const Tensor*, std::int64_t>> sources;
  std::int64_t written = 0;
  for (; !slices.empty(); slices = slices.subspan(1)) {
    const Layout region = indexed(layout, slices[0].slicing.indices);
    if (numel(region.shape) == 0) continue;
    const Bounds bounds(stored, region);
    if (taken && !taken->absorb(bounds)) break;
    if (!taken) taken = bounds;
    sources.emplace_back(&slices[0].gradient, region.offset);
    attributes.regions.push_back(region_of(region));
    written += numel(region.shape);
  }
  attributes.covers_result = written == numel(stored);
  Record record(assemble_op, stored, first.dtype(), attributes);
  for (const auto& [gradient, offset] : sources) record.input(*gradient).scalar(offset);
  return record.on(first.device()).submit();
}

constexpr Op traced_index{.name = "index", .traced_as = TracedAs::Index};
constexpr Op traced_set{.name = "set", .traced_as = TracedAs::Set};

std::vector<tracing::IndexItem<std::int64_t>> traced_items(const Indices& indices, std::int64_t rank) {
  using enum tracing::IndexKind;
  std::vector<tracing::IndexItem<std::int64_t>> items;
  const auto add = [&](tracing::IndexKind kind, const frit::Slice& slice) {
    const bool forward = slice.step > 0;
    items.push_back({kind, slice.start.value_or(forward ? 0 : -1), slice.stop.value_or(forward ? INT64_MAX : INT64_MIN),
                     slice.step});
  };
  std::int64_t unnamed =
      rank - std::ranges::count_if(indices, [](const Index& index) {
        return std::holds_alternative<std::int64_t>(index.item()) || std::holds_alternative<frit::Slice>(index.item());
      });
  const auto keep_unnamed = [&] {
    for (; unnamed > 0; --unnamed) add(Slice, {});
  };
  for (const Index& index : indices) {
    if (const auto* position = std::get_if<std::int64_t>(&index.item())) add(Position, {*position});
    if (const auto* slice = std::get_if<frit::Slice>(&index.item())) add(Slice, *slice);
    if (std::holds_alternative<frit::NewAxis>(index.item())) add(NewAxis, {});
    if (std::holds_alternative<Ellipsis>(index.item())) keep_unnamed();
  }
  keep_unnamed();
  return items;
}

Tensor record_set(const Tensor& x, const Layout& region, const Tensor& source) {
  return Record(set_op, x.shape(), x.dtype(), region_of(region)).inputs({x, source}).scalar(region.offset).submit();
}

// What is written over still gets a gradient, of zeros.
Tensor replaced(const Tensor& x, const Tensor& source) {
  Tensor value = compact(source);
  if (!autograd::is_recorded({x})) return value;
  return differentiable("set", value.detach(), {x, value}, {}, [](const Backward& backward) {
    return backward.input == 0 ? zeros_like(backward.grad) : backward.grad;
  });
}

Tensor with_region(const Tensor& x, const Indices& indices, const Operand& value) {
  const Layout region = indexed(Layout::dense(node_of(x, "set")->shape), indices);
  const Tensor source = fitted("set", value, region.shape, x);
  const auto describe = [&] { return TracedCall({x, source}, traced_items(indices, x.ndim())); };
  return traced(traced_set, describe, [&] {
    if (!region.partial) return replaced(x, reshape(source, x.shape()));
    const Tensor result = record_set(x, region, source);
    return differentiable("set", result, {x, source}, {}, [indices](const Backward& backward) {
      return backward.input == 0 ? with_region(backward.grad, indices, 0) : backward.grad[indices];
    });
  });
}

Tensor& update(std::string_view op, Tensor& target, const Tensor& result) {
  if (result.shape() != target.shape())
    fail<ShapeError>(op, ": a result of shape ", result.shape(), " does not fit the target's ", target.shape());
  if (result.device() != target.device())
    fail<DeviceError>(op, ": a result on ", result.device(), " does not fit a target on ", target.device());
  if (kind_rank(result.dtype()) > kind_rank(target.dtype())) {
    fail<DTypeError>(op, ": a ", result.dtype(), " result does not fit a ", target.dtype(),
                     " target; assign it to a new tensor");
  }
  autograd::overwrite(op, target, result.to(target.dtype()));
  return target;
}

}  // namespace

Tensor ops::fitted(std::string_view op, const Operand& value, const Shape& shape, const Tensor& target) {
  if (value.is_number()) return broadcast_to(full({}, value.number(), beside(target, target.dtype())), shape);
  Tensor source = value.tensor();
  if (node_of(source, op)->device != target.device() && !follows_other_operands(source.device(), source.ndim())) {
    fail<DeviceError>(op, ": cannot write a tensor on ", source.device(), " to one on ", target.device(),
                      "; move it with to(device)");
  }
  source = source.to(target.dtype()).to(target.device());
  while (source.shape().size() > shape.size() && source.size(0) == 1) source = squeeze(source, 0);
  return broadcast_to(source, shape);
}

Tensor ops::with_updated(const Tensor& x, const Indices& indices, const Tensor& updated) {
  Tensor result =
      updated.numel() == x.numel() && !indexed(Layout::dense(x.shape()), indices).partial ? x.detach() : x[{}];
  return result.set(indices, updated);
}

Tensor ops::with_strided(const Tensor& x, const Layout& region, const Tensor& source) {
  if (source.numel() == x.numel() && region.offset == 0 && is_dense(region.shape, region.strides))
    return replaced(x, reshape(source, x.shape()));
  return differentiable("set", record_set(x, region, source), {x, source}, {}, [region](const Backward& backward) {
    const Tensor& g = backward.grad;
    return backward.input == 0 ? with_strided(g, region, zeros(region.shape, beside(g, g.dtype())))
                               : strided(g, region);
  });
}

Tensor ops::sum_of_slices(const Shape& shape, std::span<const SliceGradient> slices) {
  const std::span<const SliceGradient> all = slices;
  const Strides& original = slices[0].slicing.strides;
  Shape order(shape.size(), 0);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::int64_t axis) {
    return std::pair(original[axis] == 0 ? INT64_MIN : -std::abs(original[axis]), axis);
  });
  Shape back = order;
  for (std::int64_t i = 0; i < std::ssize(order); ++i) back[order[i]] = i;
  const Shape stored = permuted(shape, order);
  const Layout layout{.shape = shape, .strides = permuted(dense_strides(stored), back)};
  Tensor total = assemble(layout, stored, slices);
  while (!slices.empty()) total += assemble(layout, stored, slices);
  total = permute_dims(total, back);
  if (!std::ranges::any_of(all, [](const SliceGradient& slice) { return autograd::is_recorded({slice.gradient}); }))
    return total;
  SmallVector<autograd::TapeRef, 2> edges;
  std::vector<Indices> regions;
  for (const SliceGradient& slice : all) {
    edges.push_back(autograd::tape_of(slice.gradient));
    regions.push_back(slice.slicing.indices);
  }
  autograd::attach(
      total, assemble_op.name, std::move(edges), {},
      [regions = std::move(regions)](const Backward& backward) { return backward.grad[regions[backward.input]]; });
  return total;
}

Tensor Tensor::operator[](const Indices& indices) const {
  Layout layout = layout_of(*node_of(*this, "index"));
  if (has_tensor(indices)) return select_advanced(*this, indices);
  const auto describe = [&] { return TracedCall({*this}, traced_items(indices, ndim())); };
  return traced(traced_index, describe, [&] {
    Tensor view = wrap(make_view(node_, indexed(layout, indices)));
    if (!autograd::is_recorded({*this})) return view;
    autograd::attach(view, "index", {tape_}, {}, autograd::pass_through);
    view.tape_->slicing = std::make_unique<Slicing>(indices, std::move(layout.strides));
    return view;
  });
}

Tensor& Tensor::set(const Indices& indices, const Operand& value) & {
  Tensor result = has_tensor(indices) ? assign_advanced(*this, indices, value) : with_region(*this, indices, value);
  // A leaf that is written whole must not make this handle a second name for it.
  if (result.requires_grad() && result.is_leaf())
    result = differentiable("set", result.detach(), {result}, {}, autograd::pass_through);
  return update("set", *this, result);
}

Tensor& Tensor::operator+=(const Operand& other) & { return update("+=", *this, *this + other); }
Tensor& Tensor::operator-=(const Operand& other) & { return update("-=", *this, *this - other); }
Tensor& Tensor::operator*=(const Operand& other) & { return update("*=", *this, *this * other); }
Tensor& Tensor::operator/=(const Operand& other) & { return update("/=", *this, *this / other); }

}  // namespace frit
