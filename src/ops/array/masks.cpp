#include "autograd/capture.hpp"
#include "ops/array/creation.hpp"
#include "ops/array/indexed.hpp"
#include "ops/recording/tracer.hpp"
#include "ops/runtime/host.hpp"
#include "ops/runtime/host_values.hpp"

namespace frit {
namespace {

using namespace ops;

void require_mask(std::string_view op, const Tensor& mask) {
  if (node_of(mask, op)->dtype != bool_) fail<DTypeError>(op, ": the mask is ", mask.dtype(), ", not bool");
}

// A recording of a function has to see the operations.
bool suits_host(const Tensor& mask) {
  return is_small_and_exact(*node_of(mask)) && autograd::Capture::current() == nullptr && !tracer::is_present();
}

// The coordinates in `shape` of the set elements. The host needs their number anyway, and it finds them sooner than a
// plan for that number could be built.
Tensors found_on_host(const Tensor& mask, const Shape& shape) {
  const std::shared_ptr<const void> elements = fetched(mask).host_data();
  const std::span set(static_cast<const std::uint8_t*>(elements.get()), mask.numel());
  std::vector<std::int64_t> rest(set.size());
  std::int64_t count = 0;
  for (std::int64_t i = 0; i < std::ssize(set); ++i) {
    rest[count] = i;
    count += set[i] != 0 ? 1 : 0;
  }
  Tensors coordinates(shape.size());
  std::vector<std::int64_t> along(count);
  for (std::size_t axis = shape.size(); axis-- > 1;) {
    for (std::int64_t i = 0; i < count; ++i) along[i] = std::exchange(rest[i], rest[i] / shape[axis]) % shape[axis];
    coordinates[axis] = upload(along.data(), {count}, int64, mask.device());
  }
  coordinates[0] = upload(rest.data(), {count}, int64, mask.device());
  return coordinates;
}

}  // namespace

// Elements that are not set all write a zero to a spare place at the start.
Tensor ops::flat_nonzero(const Tensor& mask) {
  if (mask.numel() == 0) return zeros({0}, beside(mask, int64));
  if (suits_host(mask)) return found_on_host(mask, {mask.numel()})[0];
  const Tensor set = flatten(mask);
  const Tensor ranks = cumsum(set, 0, {.dtype = set.numel() <= INT32_MAX ? int32 : int64});
  const Tensor total = ranks[-1].to(int64);
  computed_base(total, Flush::Ancestors);
  const auto count = total.item<std::int64_t>();
  const Tensor positions = where(set, arange(set.numel(), beside(mask)), 0);
  return store_at(zeros({count + 1}, beside(mask, int64)), 0, where(set, ranks, 0), positions)[Slice{1}];
}

Tensors nonzero(const Tensor& x) {
  if (rank_of("nonzero", x) == 0)
    fail<ShapeError>("nonzero: a zero-rank tensor has no coordinates; reshape it to a vector");
  const Tensor mask = x.detach().to(bool_);
  if (mask.numel() > 0 && suits_host(mask)) return found_on_host(mask, mask.shape());
  Tensor rest = flat_nonzero(mask);
  Tensors coordinates(x.ndim());
  for (std::int64_t axis = x.ndim() - 1; axis > 0; --axis) {
    coordinates[axis] = rest % x.size(axis);
    rest = floor_divide(rest, x.size(axis));
  }
  coordinates[0] = rest;
  return coordinates;
}

Tensor masked_fill(const Tensor& x, const Tensor& mask, const Operand& value) {
  require_mask("masked_fill", mask);
  return where(broadcast_to(mask, node_of(x, "masked_fill")->shape), fitted("masked_fill", value, x.shape(), x), x);
}

Tensor masked_select(const Tensor& x, const Tensor& mask) {
  require_mask("masked_select", mask);
  const Tensors both = broadcast_arrays({x, mask});
  return take(flatten(both[0]), flat_nonzero(both[1]));
}

Tensor one_hot(const Tensor& labels, std::optional<std::int64_t> classes) {
  check_indices("one_hot", labels, classes.value_or(1));
  if (!classes && labels.numel() == 0) fail<ValueError>("one_hot: without labels, the number of classes must be given");
  const std::int64_t count = classes ? *classes : max(labels).item<std::int64_t>() + 1;
  if (count < 0 || (count == 0 && !classes))
    fail<ValueError>("one_hot: there are no classes, or all labels are negative");
  // Looking the labels up checks their range.
  const Tensor all = arange(count, beside(labels));
  const Indexing named("one_hot");
  return (expand_dims(take_slices(all, labels, 0, false), -1) == all).to(int64);
}

}  // namespace frit
