#include <algorithm>
#include <numeric>

#include "autograd/variable.hpp"
#include "core/dtype.hpp"
#include "frit/detail/front_end.hpp"
#include "frit/ops.hpp"
#include "graph/layouts.hpp"
#include "graph/outcome.hpp"
#include "ops/array/strided.hpp"
#include "ops/recording/record.hpp"
#include "ops/runtime/host.hpp"

namespace frit::detail {
namespace {

using autograd::Variable;
using graph::Layout;
using ops::node_of;

std::int64_t size_of(DType dtype) { return static_cast<std::int64_t>(item_size(dtype)); }

// Each element counts once, however often it is broadcast.
std::int64_t distinct_elements(const Shape& shape, const Strides& strides) {
  std::int64_t count = 1;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) count *= strides[axis] != 0 ? shape[axis] : 1;
  return count;
}

Layout layout_in(const Strided& view, std::int64_t elements) {
  std::int64_t last = view.offset;
  for (std::size_t axis = 0; axis < view.shape.size(); ++axis) last += view.strides[axis] * (view.shape[axis] - 1);
  if (last >= elements)
    fail<IndexError>("a view of shape ", view.shape, " reaches element ", last, " of a storage of ", elements);
  return {view.shape, view.strides, view.offset,
          view.offset != 0 || distinct_elements(view.shape, view.strides) < elements};
}

// The axes from the outermost to the innermost, if the view then covers its elements densely.
std::optional<Shape> dense_order(const Strided& view) {
  Shape order(view.shape.size(), 0);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::int64_t axis) { return std::pair(-view.strides[axis], axis); });
  return is_dense(permuted(view.shape, order), permuted(view.strides, order)) ? std::optional(order) : std::nullopt;
}

// The bytes of `x` in row-major order, as another dtype. A remainder is dropped.
Tensor reinterpreted(const Tensor& x, DType dtype) {
  if (x.dtype() == dtype) return x;
  if (is_complex(x.dtype())) return reinterpreted(stack({real(x), imag(x)}, -1), dtype);
  if (is_complex(dtype)) {
    const Tensor parts = flatten(reinterpreted(x, component(dtype)));
    const std::int64_t end = parts.numel() / 2 * 2;
    return make_complex(parts[Slice{0, end, 2}], parts[Slice{1, end, 2}]);
  }
  if (dtype == bool_) return reinterpreted(x, uint8) != 0;
  if (x.dtype() == bool_) return reinterpreted(x.to(uint8), dtype);
  if (item_size(x.dtype()) == item_size(dtype)) return bitcast(x, dtype);
  // No kernel changes the size of elements, so the buffer itself gets a second name.
  ops::check_placement("view", x.device(), dtype);
  const graph::NodeRef bytes = ops::computed_base(contiguous(x));
  raise_if_failed(*bytes);
  return ops::wrap(graph::make_ready({bytes->bytes() / size_of(dtype)}, dtype, x.device(), bytes->buffer));
}

// Axes that interleave, as those of `unfold` do, are written by index. Of two values for one element, either wins.
Tensor written(const Tensor& whole, const Layout& layout, const Tensor& value) {
  const autograd::Window window{layout};
  if (!ops::may_overlap(layout) || distinct_elements(layout.shape, layout.strides) < numel(layout.shape))
    return window.written(whole, value);
  return put(whole, window.read(arange(whole.numel(), {int64, whole.device()})), value);
}

// The same memory, with one more axis for the bytes of an element.
Strided bytes_of(Strided view) {
  const std::int64_t size = size_of(view.dtype);
  for (std::int64_t& stride : view.strides) stride *= size;
  view.shape.push_back(size);
  view.strides.push_back(1);
  return {view.shape, view.strides, view.offset * size, uint8};
}

Variable& as_variable(const std::shared_ptr<Tensor>& variable) { return static_cast<Variable&>(*variable); }

}  // namespace

// The same elements in another form, which is no write.
void Storage::replace(Tensor whole) {
  if (variable_) return as_variable(variable_).swap(whole);
  variable_ = std::make_shared<Variable>(std::move(whole));
}

Tensor Storage::whole_as(DType dtype) {
  if (!variable_) {
    const DType blank = bytes_ % size_of(dtype) == 0 ? dtype : uint8;
    replace(zeros({bytes_ / size_of(blank)}, {blank, device_}));
  }
  Tensor whole = as_variable(variable_).get();
  if (whole.dtype() == dtype) return whole;
  Tensor shown = reinterpreted(whole, dtype);
  // Files are loaded as bytes, and then only ever used in one other dtype.
  if (whole.dtype() == uint8 && bytes_ % size_of(dtype) == 0 && dtype != bool_) replace(shown);
  return shown;
}

Tensor Storage::read(const Strided& view) {
  Tensor whole = whole_as(view.dtype);
  if (whole.shape() == view.shape && view.offset == 0 && is_dense(view.shape, view.strides)) return whole;
  const Layout layout = layout_in(view, whole.numel());
  if (const graph::NodeRef& node = node_of(whole); node->is(graph::State::View)) {
    if (const std::optional<Layout> direct = composed(layout_of(*node), layout))
      return ops::wrap(make_view(node, *direct));
    whole = contiguous(whole);
    if (variable_->dtype() == view.dtype) replace(whole);
  }
  return ops::wrap(make_view(node_of(whole), layout));
}

void Storage::write(const Strided& view, const Tensor& value) {
  if (value.device() != device_)
    fail<DeviceError>("a value on ", value.device(), " cannot be written to a tensor that was made on ", device_);
  Tensor whole;
  if (view.offset == 0 && numel(view.shape) * size_of(view.dtype) == bytes_) {
    if (is_dense(view.shape, view.strides)) {
      whole = value;
    } else if (const std::optional<Shape> order = dense_order(view)) {
      whole = permute_dims(value, *order);
    }
  }
  if (!whole.defined()) {
    // The other bytes must survive, and they need not be valid values of this dtype, or fill a whole element.
    const bool has_other_dtype = variable_ && variable_->dtype() != view.dtype;
    if (bytes_ % size_of(view.dtype) != 0 || (has_other_dtype && view.dtype == bool_)) {
      const Strided bytes = bytes_of(view);
      return write(bytes, reshape(reinterpreted(value, uint8), bytes.shape));
    }
    const Tensor before = whole_as(view.dtype);
    whole = written(before, layout_in(view, before.numel()), value);
  }
  if (!variable_) return replace(std::move(whole));
  // An undone write must find the shape that it left.
  if (variable_->dtype() == whole.dtype() && variable_->shape() != whole.shape())
    replace(reshape(as_variable(variable_).get(), whole.shape()));
  as_variable(variable_).update(node_of(whole));
}

void Storage::grow(std::int64_t bytes) {
  if (bytes <= bytes_) return;
  if (variable_) {
    const DType dtype = bytes % size_of(variable_->dtype()) == 0 ? variable_->dtype() : uint8;
    replace(pad(flatten(whole_as(dtype)), {{0, (bytes - bytes_) / size_of(dtype)}}));
  }
  bytes_ = bytes;
}

Tensor copied(const Tensor& x) {
  graph::Node& node = *node_of(x);
  if (!node.is(graph::State::View)) return x;
  const Layout layout = layout_of(node);
  const bool shows_all = !layout.partial && distinct_elements(layout.shape, layout.strides) == x.numel();
  // A computed base may be read for ever, so a change of its order is made once.
  return shows_all && (!node.base().is(graph::State::Ready) || is_dense(layout.shape, layout.strides)) ? x
                                                                                                       : contiguous(x);
}

}  // namespace frit::detail
