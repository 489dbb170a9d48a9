// f(a) = z f(t) z^H for the Schur form. The derivative in a direction e is the upper right block of f([[a, e], [0,
// a]]), whose Schur form follows from that of `a`, so every order sees the same eigenvalues on the same branches.
#include <algorithm>
#include <cmath>
#include <exception>
#include <memory>

#include "frit/matrix_functions.hpp"
#include "frit/settings.hpp"
#include "linalg/faults.hpp"
#include "linalg/functions/triangular.hpp"
#include "ops/recording/routine.hpp"

namespace frit::linalg {
namespace {

using namespace factoring;
using host::Complex;
using host::Form;
using host::Square;

struct Function {
  std::string_view name;
  // Checks and arranges the eigenvalues, and tells whether a real matrix would have a complex result.
  std::function<bool(Form&)> prepare;
  std::function<Square(Form&)> evaluate;
  bool is_users = false;  // It runs on the calling thread, and only its result tells whether that is real.
};

// All that derivatives need of a batch of matrices.
struct Decomposed {
  Function function;
  Tensor z;
  std::vector<Form> forms;
  bool is_real = false;  // The matrices and their results are.
};
using Shared = std::shared_ptr<const Decomposed>;

// Calls `body` with the number of each matrix, and raises what the first one to fail has raised.
void for_each_matrix(const Function& function, const Shape& shape, const std::function<void(std::int64_t)>& body) {
  const std::int64_t count = numel(shape) / (shape.back() * shape.back());
  std::vector<std::exception_ptr> errors(static_cast<std::size_t>(count));
  const auto run = [&](std::int64_t i) {
    try {
      body(i);
    } catch (...) {
      errors[i] = std::current_exception();
    }
    return !errors[i];
  };
  if (function.is_users || count == 1 || numel(shape) < 1024) {
    for (std::int64_t i = 0; i < count && run(i);) ++i;
  } else {
#pragma omp parallel for num_threads(num_threads())
    for (std::int64_t i = 0; i < count; ++i) run(i);
  }
  for (std::int64_t i = 0; i < count; ++i) {
    try {
      if (errors[i]) std::rethrow_exception(errors[i]);
    } catch (const host::Undefined& undefined) {
      const Tensor failed = arange(count, {.device = Device()}) == i;
      raise_where(function.name, reshape(failed, Shape(shape.begin(), shape.end() - 2)), undefined.fault);
    }
  }
}

// Reads and writes the matrices of a batch by their number.
class HostMatrices {
 public:
  explicit HostMatrices(const Shape& shape) : shape_(shape), elements_(static_cast<std::size_t>(numel(shape))) {}
  explicit HostMatrices(const Tensor& x) : shape_(x.shape()), elements_(x.to_vector<Complex>()) {}

  [[nodiscard]] Square get(std::int64_t i) const { return {shape_.back(), elements_.data() + i * area()}; }
  void set(std::int64_t i, const Square& matrix) { std::copy_n(matrix.row(0), area(), elements_.data() + i * area()); }
  [[nodiscard]] Tensor tensor() const { return asarray(elements_, shape_, {.device = Device()}); }

 private:
  [[nodiscard]] std::int64_t area() const { return shape_.back() * shape_.back(); }

  Shape shape_;
  std::vector<Complex> elements_;
};

Square function_of(const Function& function, Form form) { return form.restored(function.evaluate(form)); }

Tensor from_schur_basis(const Tensor& z, const HostMatrices& matrices, bool is_real) {
  return matmul(matmul(z, is_real ? real(matrices.tensor()) : matrices.tensor()), adjoint(z));
}

Tensor blocks(const Tensor& upper_left, const Tensor& upper_right, const Tensor& lower_left,
              const Tensor& lower_right) {
  return concat({concat({upper_left, upper_right}, -1), concat({lower_left, lower_right}, -1)}, -2);
}

// The Frechet derivative at `a` in `direction`.
Tensor derivative(const Shared& at, const Tensor& a, const Tensor& direction) {
  const std::int64_t n = a.size(-1);
  const Tensor& z = at->z;
  HostMatrices matrices(matmul(matmul(adjoint(z), direction.detach()), z));
  const auto doubled = std::make_shared<Decomposed>(
      Decomposed{at->function, {}, at->forms, at->is_real && !is_complex(direction.dtype())});
  std::vector<double> scales(at->forms.size(), 1);
  for_each_matrix(at->function, a.shape(), [&](std::int64_t i) {
    const Form& form = at->forms[i];
    if (form.zeros > 0) throw host::Undefined{"is singular, where the function has no gradient"};
    const Square given = matrices.get(i);
    const double size = given.norm();
    // Errors are judged by norms, so the direction is made as large as the matrix.
    const double ratio = (form.t.norm() > 0 ? form.t.norm() : 1) / size;
    if (std::isnormal(ratio)) scales[i] = std::ldexp(1.0, std::ilogb(ratio));
    doubled->forms[i] = form.doubled(std::isfinite(size) ? given.scaled(scales[i]) : Square(n));
    if (size == 0 || !std::isfinite(size)) return;  // Zeros and NaN pass through.
    matrices.set(i, function_of(at->function, doubled->forms[i]).block(0, n, n).scaled(1 / scales[i]));
  });
  const Tensor value = from_schur_basis(z, matrices, doubled->is_real);
  if (a.requires_grad() && is_grad_enabled()) doubled->z = blocks(z, zeros_like(z), zeros_like(z), z);
  return autograd::differentiable(
      at->function.name, value, {a, direction}, {a, direction},
      [at, doubled, scales = std::move(scales), n](const autograd::Backward& backward) {
        const Tensor& point = backward.saved[0];
        const Tensor seed = adjoint(backward.grad);
        if (backward.input == 1) return adjoint(derivative(at, point, seed));
        const Tensor scale = per_matrix(asarray(scales, batch_of(point), {.device = Device()}));
        const Tensor zero = zeros_like(point);
        const Tensor whole = adjoint(derivative(doubled, blocks(point, backward.saved[1] * scale, zero, point),
                                                blocks(zero, zero, seed / scale, zero)));
        return whole[{ellipsis, Slice{0, n}, Slice{0, n}}] + whole[{ellipsis, Slice{n}, Slice{n}}];
      });
}

bool is_nearly_real(const Square& matrix) {
  const double limit = 1e-10 * matrix.norm();
  return std::all_of(matrix.row(0), matrix.row(matrix.size()), [&](Complex z) { return std::abs(z.imag()) <= limit; });
}

// For finite float64 or complex128 matrices on the CPU.
Tensor apply_on_host(const Function& function, const Tensor& a) {
  const Schur decomposed = schur(a.detach(), {.check = false});
  const auto permutes = all((decomposed.z == 0) | (abs(decomposed.z) == 1), {-2, -1}).to_vector<bool>();
  HostMatrices matrices(decomposed.t);
  const auto at = std::make_shared<Decomposed>(
      Decomposed{function, decomposed.z, std::vector(permutes.size(), Form(Square(), true))});
  std::vector<char> needs_complex(permutes.size());
  for_each_matrix(function, a.shape(), [&](std::int64_t i) {
    const Square t = matrices.get(i);
    if (!std::isfinite(t.norm())) throw host::Undefined{"made the iteration fail to converge"};
    at->forms[i] = Form(t, permutes[i]);
    const bool is_complex_by_rule = function.prepare(at->forms[i]);
    const Square value = function_of(function, at->forms[i]);
    if (!std::isfinite(value.norm())) throw host::Undefined{"has a result that overflows"};
    needs_complex[i] = (function.is_users ? !is_nearly_real(value) : is_complex_by_rule) ? 1 : 0;
    matrices.set(i, value);
  });
  at->is_real = !is_complex(a.dtype()) && std::ranges::count(needs_complex, 1) == 0;
  return autograd::differentiable(function.name, from_schur_basis(at->z, matrices, at->is_real), {a}, {a},
                                  [at](const autograd::Backward& backward) {
                                    return adjoint(derivative(at, backward.saved[0], adjoint(backward.grad)));
                                  });
}

Tensor apply(const Function& function, const Tensor& a) {
  const Autocast exact(std::nullopt);
  Tensor input = square_matrices(function.name, a);
  if (input.numel() == 0) return input;
  ops::count_cpu_fallback(function.name, input.device());
  const Tensor wide = input.to(Device()).to(result_type(input.dtype(), float64));
  raise_where(function.name, any(~isfinite(wide), {-2, -1}), not_finite);
  const Tensor result = apply_on_host(function, wide);
  return result.to(is_complex(result.dtype()) ? complex_of(input.dtype()) : input.dtype()).to(input.device());
}

Tensor principal_power(std::string_view op, const Tensor& a, double power) {
  const auto prepare = [power](Form& form) {
    power > 0 ? host::isolate_zeros(form) : host::require_regular(form);
    return host::mark_negative(form);
  };
  return apply({op, prepare, [power](Form& form) { return host::fractional_power(form, power); }}, a);
}

std::vector<Complex> sample(const ScalarFunction& function, const std::vector<Complex>& points) {
  const Tensor given = asarray(points, {.device = Device()});
  const Tensor values = function(given);
  if (ops::node_of(values, "funm")->shape != given.shape())
    fail<ShapeError>("funm: the function must map each element, but turned shape ", given.shape(), " into ",
                     values.shape());
  if (autograd::is_recorded({values}))
    fail<AutogradError>("funm: has no gradient by tensors within the function; detach them, or scale the matrix");
  if (is_inexact(values.dtype()) && component(values.dtype()) != float64)
    fail<DTypeError>("funm: the function must keep double precision, but returned ", values.dtype());
  return values.to_vector<Complex>();
}

}  // namespace

Tensor logm(const Tensor& a) {
  const auto prepare = [](Form& form) {
    host::require_regular(form);
    return host::mark_negative(form);
  };
  return apply({"logm", prepare, host::logarithm}, a);
}

Tensor sqrtm(const Tensor& a) { return principal_power("sqrtm", a, 0.5); }

Tensor fractional_matrix_power(const Tensor& a, double power) {
  constexpr std::string_view op = "fractional_matrix_power";
  if (std::isnan(power) || std::abs(power) > 0x1p62)
    fail<ValueError>(op, ": needs a power between -2^62 and 2^62, not ", power);
  if (power == std::trunc(power)) return matrix_power(square_matrices(op, a), static_cast<std::int64_t>(power));
  return principal_power(op, a, power);
}

Tensor signm(const Tensor& a) {
  const auto prepare = [](Form& form) {
    host::require_off_imaginary_axis(form);
    return false;
  };
  return apply({"signm", prepare, host::sign}, a);
}

Tensor funm(const Tensor& a, const ScalarFunction& function) {
  if (!function) fail<ValueError>("funm: the function is empty");
  const host::Sampler sampler = [function](const std::vector<Complex>& points) { return sample(function, points); };
  return apply(
      {"funm", [](Form&) { return false; }, [sampler](Form& form) { return host::any_function(form, sampler); }, true},
      a);
}

}  // namespace frit::linalg
