// Brings a transform into a form that the device's routine takes. Each gradient is the adjoint transform.
#include "fft/unscaled.hpp"

#include <algorithm>
#include <numbers>

#include "core/lru_cache.hpp"
#include "kernel/routines/fourier.hpp"
#include "ops/recording/axes.hpp"
#include "ops/recording/routine.hpp"

namespace frit::fft::unscaled {
namespace {

using namespace ops;
using kernel::fourier::is_smooth;
using kernel::fourier::Kind;

constexpr auto family = kernel::Routine::Family::Fourier;
constexpr RoutineOp complex_op("fft", family, Kind::Complex);
constexpr RoutineOp chirped_op("fft", family, Kind::Chirped);
constexpr RoutineOp from_real_op("rfft", family, Kind::FromReal);
constexpr RoutineOp to_real_op("irfft", family, Kind::ToReal);

const kernel::FourierSupport& support_for(const Tensor& x) { return kernel::capabilities(x.device()).fourier; }

bool has_real_routine(const Tensor& x, std::int64_t length) {
  return support_for(x).takes_any_length ? length > 1 : length % 2 == 0 && is_smooth(length);
}

// [outer, lengths..., inner] for `count` neighbouring axes.
Shape folded(const Shape& shape, std::int64_t first, std::int64_t count) {
  const std::int64_t* const begin = shape.begin() + first;
  Shape result{numel(Shape(shape.begin(), begin))};
  result.append(begin, begin + count);
  result.push_back(numel(Shape(begin + count, shape.end())));
  return result;
}

Tensor run(const RoutineOp& op, Tensors inputs, std::int64_t first, std::int64_t count, const Record::Part& result,
           bool inverse) {
  inputs[0] = reshape(inputs[0], folded(inputs[0].shape(), first, count));
  return reshape(op(inputs, {{folded(result.shape, first, count), result.dtype}}, {inverse ? 1 : 0})[0], result.shape);
}

// How many of `axes`, from the back, are the last axes of `x` in order, up to what one transform takes.
std::int64_t trailing_count(const Tensor& x, const Shape& axes) {
  const std::int64_t most = std::min<std::int64_t>(std::ssize(axes), support_for(x).most_axes);
  std::int64_t count = 0;
  while (count < most && axes[axes.size() - 1 - count] == x.ndim() - 1 - count && x.size(-1 - count) > 1) ++count;
  return count;
}

// Since jk = (j^2 + k^2 - (k - j)^2) / 2, a transform is a convolution between two products with a chirp. The chirp and
// the filter's spectrum are worked out in float64, and kept.
std::shared_ptr<Tensors> chirp_tables(std::int64_t length, bool inverse, DType dtype, Device device) {
  constexpr std::size_t most_bytes = 256 << 20;
  constexpr std::size_t least_weight = most_bytes / 64;
  static auto* const cache = new LruCache<Tensors>(most_bytes);  // Its tensors must not outlive their device.
  const std::string key = text(length, " ", inverse, dtype, device);
  if (auto known = cache->find(key)) return known;
  const std::int64_t padded = kernel::fourier::next_fast_length(2 * length - 1);
  const Tensor positions = arange(padded, {int64, Device()});
  const Tensor distance = minimum(positions, padded - positions);
  const Tensor angles = (distance * distance % (2 * length)).to(float64) *
                        ((inverse ? 1 : -1) * std::numbers::pi / static_cast<double>(length));
  const Tensor chirp = make_complex(cos(angles), sin(angles));
  const Tensor spectrum = complex_to_complex(where(distance < length, conj(chirp), 0), {0}, false) / padded;
  auto tables = std::make_shared<Tensors>(Tensors{contiguous(chirp[Slice{0, length}]), spectrum});
  for (Tensor& table : *tables) table = table.to(dtype).to(device);
  cache->insert(key, tables, std::max((length + padded) * item_size(dtype), least_weight));
  return tables;
}

Tensor along_one(const Tensor& x, std::int64_t axis, bool inverse) {
  const Shape parts = folded(x.shape(), axis, 1);
  if (parts[1] == 1) return x;
  const bool is_direct = support_for(x).takes_any_length || is_smooth(parts[1]);
  if (parts[2] > 1 && (!is_direct || (!support_for(x).has_two_batch_axes && parts[0] > 1)))
    return moveaxis(along_one(moveaxis(x, axis, -1), x.ndim() - 1, inverse), -1, axis);
  if (is_direct) return run(complex_op, {x}, axis, 1, {x.shape(), x.dtype()}, inverse);
  const std::shared_ptr<Tensors> tables = chirp_tables(parts[1], inverse, x.dtype(), x.device());
  return run(chirped_op, {x, tables->front(), tables->back()}, axis, 1, {x.shape(), x.dtype()}, inverse);
}

Tensor along_all(Tensor x, Shape axes, bool inverse) {
  std::ranges::sort(axes);
  if (const std::int64_t count = trailing_count(x, axes); count > 1) {
    x = run(complex_op, {x}, x.ndim() - count, count, {x.shape(), x.dtype()}, inverse);
    axes.resize(axes.size() - count);
  }
  for (const std::int64_t axis : axes) x = along_one(x, axis, inverse);
  return x;
}

// Which of a real signal's terms are their own mirror images.
Tensor is_unpaired(const Tensor& terms, std::int64_t axis, std::int64_t length) {
  const Tensor positions = positions_along(terms, axis, int32);
  return (positions == 0) | (positions * 2 == length);
}

Tensor with_real_ends(const Tensor& terms, std::int64_t axis, std::int64_t length) {
  return make_complex(real(terms), where(is_unpaired(terms, axis, length), 0, imag(terms)));
}

Tensor from_real(const Tensor& x, Shape axes) {
  const std::int64_t axis = axes.back();
  const std::int64_t length = x.size(axis);
  const std::int64_t count = std::max<std::int64_t>(trailing_count(x, axes), 1);
  const Tensor rows = moveaxis(x, axis, -1);
  const Record::Part half{with_size(rows.shape(), -1, length / 2 + 1), complex_of(x.dtype())};
  const std::int64_t last = x.ndim() - 1;
  const Tensor terms =
      has_real_routine(x, length)
          ? run(from_real_op, {rows}, x.ndim() - count, count, half, false)
          : with_real_ends(resized(along_one(rows.to(half.dtype), last, false), last, half.shape[last]), last, length);
  axes.resize(axes.size() - count);
  return along_all(moveaxis(terms, -1, axis), axes, false);
}

Tensor to_real(const Tensor& x, std::int64_t axis, std::int64_t length) {
  Tensor rows = moveaxis(x, axis, -1);
  const std::int64_t last = x.ndim() - 1;
  const bool is_direct = has_real_routine(x, length);
  if (!is_direct || support_for(x).needs_real_ends) rows = with_real_ends(rows, last, length);
  if (is_direct)
    return moveaxis(run(to_real_op, {rows}, last, 1, {with_size(rows.shape(), -1, length), component(x.dtype())}, true),
                    -1, axis);
  const Tensor mirrored = conj(flip(rows[at_axis(last, Slice{1, (length + 1) / 2})], last));
  return moveaxis(real(along_one(concat({rows, mirrored}, last), last, true)), -1, axis);
}

}  // namespace

Tensor resized(const Tensor& x, std::int64_t axis, std::int64_t length) {
  if (length == x.size(axis)) return x;
  if (length < x.size(axis)) return x[at_axis(axis, Slice{0, length})];
  return concat({x, zeros(with_size(x.shape(), axis, length - x.size(axis)), beside(x, x.dtype()))}, axis);
}

Tensor complex_to_complex(const Tensor& x, const Shape& axes, bool inverse) {
  return autograd::differentiable("fft", along_all(x.detach(), axes, inverse), {x}, {},
                                  [axes, inverse](const autograd::Backward& backward) {
                                    return complex_to_complex(backward.grad, axes, !inverse);
                                  });
}

Tensor real_to_complex(const Tensor& x, const Shape& axes) {
  return autograd::differentiable(
      "rfft", from_real(x.detach(), axes), {x}, {}, [axes](const autograd::Backward& backward) {
        const std::int64_t axis = axes.back();
        const std::int64_t length = backward.input_shape[axis];
        const Tensor terms = complex_to_complex(backward.grad, Shape(axes.begin(), axes.end() - 1), true);
        return complex_to_real(where(is_unpaired(terms, axis, length), terms, terms * 0.5), axis, length);
      });
}

Tensor complex_to_real(const Tensor& x, std::int64_t axis, std::int64_t length) {
  return autograd::differentiable("irfft", to_real(x.detach(), axis, length), {x}, {},
                                  [axis, length](const autograd::Backward& backward) {
                                    const Tensor terms = real_to_complex(backward.grad, {axis});
                                    return where(is_unpaired(terms, axis, length), terms, terms * 2);
                                  });
}

}  // namespace frit::fft::unscaled
