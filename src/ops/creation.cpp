#include "frit/ops/creation.hpp"

#include <cmath>

#include "core/dtype.hpp"
#include "frit/ops/elementwise.hpp"
#include "frit/ops/manipulation.hpp"
#include "ops/creation.hpp"
#include "ops/formula_op.hpp"

namespace frit {

using kernel::Formula;
using namespace ops;

Record ops::new_tensor(const Operation& op, const Shape& shape, DType usual, const TensorOptions& options) {
  check_shape(op.name, shape);
  Record record(op, shape, options.dtype.value_or(usual));
  record.on(options.device.value_or(default_device()));
  return record;
}

Tensor ops::as_leaf(Tensor tensor, const TensorOptions& options) {
  tensor.set_requires_grad(options.requires_grad);
  return tensor;
}

Tensor ops::upload(const void* data, const Shape& shape, DType dtype, Device device) {
  kernel::Backend& backend = kernel::backend(device);
  const std::int64_t bytes = numel(shape) * static_cast<std::int64_t>(item_size(dtype));
  kernel::BufferRef buffer = backend.memory().allocate(bytes);
  if (bytes > 0) backend.upload(buffer->block(), data, bytes);
  return wrap(graph::make_ready(shape, dtype, device, std::move(buffer)));
}

namespace {

constexpr Operation full_op{{"full"}, [](const Operation&, Builder& builder, const Call& call) -> Values {
                              return {broadcast(builder.map(Formula::copy(), call.dtype, call.scalars), call.shape)};
                            }};

constexpr Operation arange_op{
    {"arange"}, [](const Operation&, Builder& builder, const Call& call) -> Values {
      static const Formula formula("start, step, i", "start + step * i");
      return {builder.map(formula, call.dtype, {call.scalars[0], call.scalars[1], plan::positions(call.shape, 1)})};
    }};

// Counts from the nearer end, so that both are exact.
constexpr Operation linspace_op{
    {"linspace"}, [](const Operation&, Builder& builder, const Call& call) -> Values {
      static const Formula formula("start, stop, step, last, i",
                                   "where(i + i <= last, start + step * i, stop - step * (last - i))");
      Values operands = call.scalars;
      operands.push_back(plan::positions(call.shape, 1));
      return {builder.map(formula, call.dtype, std::move(operands), is_floating(call.dtype) ? call.dtype : float32)};
    }};

void check_size(std::string_view op, std::span<const std::byte> bytes, const Shape& shape, DType dtype) {
  check_shape(op, shape);
  if (bytes.size() != numel(shape) * item_size(dtype)) {
    fail<ShapeError>(op, ": shape ", shape, " has ", numel(shape), " elements, but the data has ",
                     static_cast<double>(bytes.size()) / static_cast<double>(item_size(dtype)));
  }
}

TensorOptions like(const Tensor& x, const TensorOptions& options) {
  return {options.dtype.value_or(x.dtype()), options.device.value_or(x.device()), options.requires_grad};
}

}  // namespace

Tensor full(const Shape& shape, Scalar value, const TensorOptions& options) {
  const DType dtype = options.dtype.value_or(value.dtype());
  check_fits("full", value, dtype);
  return as_leaf(
      new_tensor(full_op, shape, dtype, options).scalar(dtype == bool_ ? Scalar(value.as<bool>()) : value).submit(),
      options);
}

Tensor zeros(const Shape& shape, const TensorOptions& options) { return full(shape, 0.0, options); }
Tensor ones(const Shape& shape, const TensorOptions& options) { return full(shape, 1.0, options); }
Tensor full_like(const Tensor& x, Scalar value, const TensorOptions& options) {
  return full(x.shape(), value, like(x, options));
}
Tensor zeros_like(const Tensor& x, const TensorOptions& options) { return full_like(x, 0, options); }
Tensor ones_like(const Tensor& x, const TensorOptions& options) { return full_like(x, 1, options); }

Tensor arange(Scalar stop, const TensorOptions& options) { return arange(0, stop, 1, options); }

Tensor arange(Scalar start, Scalar stop, Scalar step, const TensorOptions& options) {
  const DType usual = result_type(result_type(start.dtype(), stop.dtype()), result_type(step.dtype(), int64));
  const long double count =
      std::ceil(usual == int64 ? (stop.as<long double>() - start.as<long double>()) / step.as<long double>()
                               : (stop.as<double>() - start.as<double>()) / step.as<double>());
  if (!(std::abs(count) < 0x1p62)) {
    fail<ValueError>("arange: cannot count from ", start.as<double>(), " to ", stop.as<double>(), " in steps of ",
                     step.as<double>());
  }
  const Shape shape{std::max<std::int64_t>(static_cast<std::int64_t>(count), 0)};
  // Fractions are counted in floating point even if the result is to be integers.
  const DType dtype = options.dtype.value_or(usual);
  const TensorOptions counted{kind_rank(dtype) < kind_rank(usual) ? usual : dtype, options.device};
  return as_leaf(new_tensor(arange_op, shape, usual, counted).scalar(start).scalar(step).submit().to(dtype), options);
}

Tensor linspace(double start, double stop, std::int64_t count, const TensorOptions& options) {
  const double step = count > 1 ? (stop - start) / static_cast<double>(count - 1) : 0;
  return as_leaf(new_tensor(linspace_op, {count}, float32, options)
                     .scalar(start)
                     .scalar(stop)
                     .scalar(step)
                     .scalar(count - 1)
                     .submit(),
                 options);
}

Tensor eye(std::int64_t rows, std::int64_t columns, const TensorOptions& options) {
  check_shape("eye", {rows, columns});
  const TensorOptions counted{.device = options.device};
  return as_leaf(
      (expand_dims(arange(rows, counted), 1) == arange(columns, counted)).to(options.dtype.value_or(float32)), options);
}

Tensor from_bytes(std::span<const std::byte> bytes, const Shape& shape, DType dtype, const TensorOptions& options) {
  check_size("asarray", bytes, shape, dtype);
  const Device device = options.device.value_or(default_device());
  const DType wanted = options.dtype.value_or(dtype);
  check_placement("asarray", device, wanted);
  return as_leaf(
      upload(bytes.data(), shape, dtype, kernel::supports(device, dtype) ? device : Device()).to(wanted).to(device),
      options);
}

Tensor borrow(std::span<const std::byte> bytes, const Shape& shape, DType dtype, std::function<void()> release) {
  check_size("borrow", bytes, shape, dtype);
  if (reinterpret_cast<std::uintptr_t>(bytes.data()) % item_size(dtype) != 0) {
    fail<ValueError>("borrow: the memory is not aligned for ", dtype, "; copy it with from_bytes");
  }
  return wrap(graph::make_ready(shape, dtype, Device(),
                                kernel::BufferRef::make(bytes.data(), std::ssize(bytes), std::move(release))));
}

Tensor asarray(std::initializer_list<Scalar> values, const TensorOptions& options) {
  DType usual = values.size() == 0 ? float32 : bool_;
  for (const Scalar value : values) usual = result_type(usual, value.dtype());
  const DType dtype = options.dtype.value_or(usual);
  return with_wide_type(dtype == bool_ ? float64 : dtype, [&]<class T>(T) {
    std::vector<T> converted;
    for (const Scalar value : values) {
      check_fits("asarray", value, dtype);
      converted.push_back(value.as<T>());
    }
    return asarray(converted, {.dtype = dtype, .device = options.device, .requires_grad = options.requires_grad});
  });
}

}  // namespace frit
