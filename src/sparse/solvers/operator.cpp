#include "sparse/solvers/operator.hpp"

#include "frit/autocast.hpp"
#include "ops/recording/axes.hpp"

namespace frit::sparse {
namespace {

constexpr std::string_view name = "LinearOperator";

OperatorState dense_state(const Tensor& a) {
  if (ops::rank_of(name, a) != 2) fail<ShapeError>(name, ": needs a matrix, not a tensor of shape ", a.shape());
  return {.shape = a.shape(), .dtype = inexact(a.dtype()), .device = a.device(), .dense = a.to(inexact(a.dtype()))};
}

Tensor call(const OperatorState& a, const Tensor& x) {
  const Tensor y = a.forward(x);
  if (!y.defined() || y.shape() != ops::with_size(x.shape(), 0, a.shape[0])) {
    fail<ShapeError>(name, ": the function of an operator of shape ", a.shape, " returned ",
                     y.defined() ? text("shape ", y.shape()) : "nothing", " for shape ", x.shape());
  }
  if (y.device() != a.device)
    fail<DeviceError>(name, ": the function of an operator on ", a.device, " returned a tensor on ", y.device());
  return y;
}

OperatorState function_state(const Shape& shape, LinearFunction matvec, const OperatorOptions& options) {
  if (shape.size() != 2 || shape[0] < 0 || shape[1] < 0)
    fail<ShapeError>(name, ": needs the numbers of rows and columns, not ", shape);
  if (!matvec) fail<ValueError>(name, ": the function is empty");
  OperatorState state{.shape = shape,
                      .device = options.device.value_or(default_device()),
                      .forward = std::move(matvec),
                      .backward = options.rmatvec};
  const NoGrad guard;
  state.dtype =
      inexact(options.dtype ? *options.dtype : call(state, zeros({shape[1]}, {float32, state.device})).dtype());
  ops::check_placement(name, state.device, state.dtype);
  return state;
}

Tensor product(const OperatorState& a, const Tensor& x) {
  if (a.sparse) return matmul(*a.sparse, x);
  if (a.dense.defined()) return frit::matmul(a.dense, x);
  if (is_complex(x.dtype()) && !is_complex(a.dtype)) return make_complex(product(a, real(x)), product(a, imag(x)));
  if (x.ndim() == 1 || a.takes_columns) {
    const Tensor y = call(a, x);
    if (is_complex(y.dtype()) && !is_complex(a.dtype))
      fail<DTypeError>(name, ": the function of a ", a.dtype, " operator returned ", y.dtype());
    return y.to(x.dtype());
  }
  if (x.size(1) == 0) return zeros({a.shape[0], 0}, ops::beside(x, x.dtype()));
  Tensors columns;
  for (const Tensor& column : unstack(x, 1)) columns.push_back(product(a, column));
  return stack(columns, 1);
}

// The backward pass of one product. Its tape keeps the tensors that the function uses now, whatever its variables hold
// later. Empty if the function has no derivative.
LinearFunction taped_adjoint(const OperatorState& a) try {
  const GradMode recording(true);
  const Autocast as_written(std::nullopt);
  const SavedTensorHooks kept_as_they_are(nullptr);
  const Tensor probe = zeros({a.shape[1]}, {a.dtype, a.device, true});
  LinearFunction adjoint = [probe, image = product(a, probe)](const Tensor& y) {
    return grad(image, probe, {.seeds = {y}, .retain_graph = true, .create_graph = is_grad_enabled()});
  };
  const NoGrad trial;
  adjoint(zeros({a.shape[0]}, {a.dtype, a.device}));
  return adjoint;
} catch (const AutogradError&) {
  return {};
}

}  // namespace

LinearOperator::LinearOperator(std::shared_ptr<const OperatorState> state) : state_(std::move(state)) {}
LinearOperator::LinearOperator(const Matrix& a)
    : LinearOperator(
          OperatorAccess::make({.shape = a.shape(), .dtype = a.dtype(), .device = a.device(), .sparse = a})) {}
LinearOperator::LinearOperator(const Tensor& a) : LinearOperator(OperatorAccess::make(dense_state(a))) {}
LinearOperator::LinearOperator(const Shape& shape, LinearFunction matvec, const OperatorOptions& options)
    : LinearOperator(OperatorAccess::make(function_state(shape, std::move(matvec), options))) {}

const Shape& LinearOperator::shape() const { return state_->shape; }
DType LinearOperator::dtype() const { return state_->dtype; }
Device LinearOperator::device() const { return state_->device; }

Tensor LinearOperator::matvec(const Tensor& x) const {
  solvers::require_columns("matvec", "x", x, shape()[1], device());
  return product(*state_, x.to(result_type(dtype(), x.dtype())));
}

Tensor LinearOperator::rmatvec(const Tensor& x) const { return adjoint().matvec(x); }

LinearOperator LinearOperator::adjoint() const {
  const std::optional<LinearOperator> known = solvers::known_adjoint(*this);
  if (!known) fail<ValueError>(name, ": the adjoint is needed, but the function has no derivative; pass rmatvec");
  return *known;
}

namespace solvers {

LinearOperator inverse_like(const Matrix& a, LinearFunction forward, LinearFunction backward, bool takes_columns) {
  return OperatorAccess::make({.shape = {a.shape()[1], a.shape()[0]},
                               .dtype = widened(a.dtype()),
                               .device = a.device(),
                               .forward = std::move(forward),
                               .backward = std::move(backward),
                               .takes_columns = takes_columns});
}

LinearOperator with_values(const LinearOperator& a, const Tensor& values) {
  const OperatorState& state = OperatorAccess::state(a);
  return state.sparse ? LinearOperator(state.sparse->with_values(values)) : LinearOperator(values);
}

LinearOperator prepared(const LinearOperator& a, DType dtype) {
  OperatorState state = OperatorAccess::state(a);
  state.dtype = result_type(state.dtype, component(dtype));
  if (state.sparse) state.sparse = state.sparse->to(Format::Csr).to(state.dtype);
  if (state.dense.defined()) state.dense = state.dense.to(state.dtype);
  return OperatorAccess::make(std::move(state));
}

std::optional<LinearOperator> known_adjoint(const LinearOperator& a) {
  OperatorState state = OperatorAccess::state(a);
  if (state.sparse) return conj(transpose(*state.sparse));
  if (state.dense.defined()) return frit::conj(frit::transpose(state.dense));
  if (!state.backward) state.backward = taped_adjoint(state);
  if (!state.backward) return std::nullopt;
  std::swap(state.forward, state.backward);
  std::swap(state.shape[0], state.shape[1]);
  return OperatorAccess::make(std::move(state));
}

DType working_dtype(DType a, DType b) { return widened(result_type(a, b)); }

void require_square(std::string_view op, const Shape& shape) {
  if (shape[0] != shape[1]) fail<ShapeError>(op, ": needs a square matrix, not one of shape ", shape);
}

void require_columns(std::string_view op, std::string_view name, const Tensor& x, std::int64_t rows, Device device) {
  if (const std::size_t rank = ops::rank_of(op, x); rank < 1 || rank > 2 || x.size(0) != rows)
    fail<ShapeError>(op, ": ", name, " must be a vector or a matrix with ", rows, " rows, not of shape ", x.shape());
  if (x.device() != device) fail<DeviceError>(op, ": ", name, " is on ", x.device(), ", and the matrix on ", device);
}

}  // namespace solvers
}  // namespace frit::sparse
