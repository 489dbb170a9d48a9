// A routine's column-major matrix is the transpose of a tensor. Where the transpose's factors give the matrix's own,
// the routine gets the tensor as it lies, and nothing is copied.
#include "linalg/routines.hpp"

#include "kernel/routines/dense.hpp"
#include "linalg/jacobi.hpp"
#include "ops/array/matmul.hpp"
#include "ops/recording/routine.hpp"

namespace frit::linalg::factoring {
namespace {

using kernel::DenseKind;
using kernel::DenseProblem;
using ops::beside;
using Parts = std::vector<ops::Record::Part>;

constexpr ops::RoutineOp routine(std::string_view name, DenseKind kind) {
  return {name, kernel::Routine::Family::Dense, kind};
}
constexpr ops::RoutineOp lu_op = routine("lu", DenseKind::Lu);
constexpr ops::RoutineOp row_order_op = routine("row_order", DenseKind::RowOrder);
constexpr ops::RoutineOp triangular_op = routine("solve_triangular", DenseKind::Triangular);
constexpr ops::RoutineOp cholesky_op = routine("cholesky", DenseKind::Cholesky);
constexpr ops::RoutineOp reflectors_op = routine("qr", DenseKind::Reflectors);
constexpr ops::RoutineOp orthogonal_op = routine("qr_orthogonal", DenseKind::Orthogonal);
constexpr ops::RoutineOp eigh_op = routine("eigh", DenseKind::Eigh);
constexpr ops::RoutineOp svd_op = routine("svd", DenseKind::Svd);
constexpr ops::RoutineOp jacobi_op = routine("jacobi", DenseKind::Jacobi);
constexpr ops::RoutineOp eig_op = routine("eig", DenseKind::Eig);
constexpr ops::RoutineOp schur_op = routine("schur", DenseKind::Schur);
constexpr ops::RoutineOp banded_op = routine("solve_banded", DenseKind::Banded);

// LAPACK counts a matrix and its workspace in 32 bits. Divide and conquer takes five times a square's size.
void require_countable(std::string_view op, const DenseProblem& problem) {
  const std::int64_t workspace = problem.vectors ? 5 * problem.shorter() * (problem.shorter() + 2) : 0;
  if (std::max({problem.rows * std::max(problem.columns, problem.depth), workspace, problem.batch}) > INT32_MAX)
    fail<ShapeError>(op, ": ", problem.batch, " matrices of ", problem.rows, " x ", problem.columns, " are too large");
}

// Each result's shape is without the batch. An empty problem has zeros for results.
Tensors run(const ops::RoutineOp& op, const Shape& batch, DenseProblem problem, Tensors inputs, Parts results) {
  problem.batch = numel(batch);
  problem.is_complex = is_complex(inputs[0].dtype());
  for (Tensor& input : inputs) input = input.detach();
  for (auto& [shape, dtype] : results) shape = extended(batch, shape);
  if (problem.batch > 0 && problem.shorter() > 0) {
    require_countable(op.name, problem);
    return op(inputs, results, problem.options());
  }
  Tensors empty;
  for (const auto& [shape, dtype] : results) empty.push_back(zeros(shape, beside(inputs[0], dtype)));
  return empty;
}

Tensor turned(const Tensor& a) { return transpose(a.detach()); }

Tensor identities(const Tensor& like, std::int64_t rows, std::int64_t columns) {
  return spread(eye(rows, columns, beside(like, bool_)).to(like.dtype()), batch_of(like));
}

const kernel::FactorizationSupport& support_for(const Tensor& a) {
  return kernel::capabilities(a.device()).factorizations;
}

// The factors of a matrix that is not wide.
SvdOutcome tall_svd(const Tensor& a, bool vectors, bool full) {
  const std::int64_t m = a.size(-2);
  const std::int64_t n = a.size(-1);
  const std::int64_t wanted = full && vectors ? m : n;
  const std::optional<std::int64_t> largest_batched = support_for(a).largest_batched_svd;
  const std::int64_t computed = m <= largest_batched.value_or(0) ? m : wanted;
  Parts parts{{{n}, component(a.dtype())}, {{}, int32}};
  if (vectors || largest_batched) parts.insert(parts.end(), {{{computed, m}, a.dtype()}, {{n, n}, a.dtype()}});
  const Tensor scale = support_for(a).scales_input ? Tensor() : scale_of(a);
  const Tensor scaled = scale.defined() ? turned(a) / per_matrix(scale) : turned(a);
  const Tensors found =
      run(svd_op, batch_of(a), {.rows = m, .columns = n, .depth = computed, .vectors = vectors}, {scaled}, parts);
  SvdOutcome outcome{{.s = found[0]}, found[1]};
  if (vectors) {
    outcome.u = transpose(rows_of(found[2], {0, wanted}));
    outcome.vh = conj(found[3]);
    if (n > largest_batched.value_or(n)) outcome = polished(transpose(scaled), outcome);
  }
  if (scale.defined()) outcome.s = outcome.s * as_column(scale);
  return outcome;
}

// A conjugate pair's two columns hold the real and the imaginary part of its first vector.
Tensor unpacked_pairs(const Tensor& packed, const Tensor& values) {
  const Tensor side = as_row(imag(values));
  return make_complex(where(side < 0, roll(packed, {1}, -1), packed),
                      where(side > 0, roll(packed, {-1}, -1), where(side < 0, -packed, 0)));
}

EigOutcome eig_as_given(const Tensors& pencil, bool vectors) {
  const std::int64_t n = pencil[0].size(-1);
  Parts parts{{{n}, complex_of(pencil[0].dtype())}, {{}, int32}};
  if (vectors) parts.push_back({{n, n}, pencil[0].dtype()});
  Tensors inputs;
  for (const Tensor& matrix : pencil) inputs.push_back(turned(matrix));
  const Tensors found = run(eig_op, batch_of(pencil[0]), {.rows = n, .columns = n, .vectors = vectors}, inputs, parts);
  return {{found[0], vectors ? transpose(found[2]) : Tensor()}, found[1]};
}

}  // namespace

LuFactors run_lu(const Tensor& a) {
  const DenseProblem problem{.rows = a.size(-2), .columns = a.size(-1)};
  const Tensors found = run(lu_op, batch_of(a), problem, {turned(a)},
                            {{{problem.columns, problem.rows}, a.dtype()}, {{problem.shorter()}, int32}});
  return {transpose(found[0]), found[1]};
}

Tensor run_row_order(const Tensor& pivots, std::int64_t rows, bool inverse) {
  if (pivots.size(-1) == 0) return spread(arange(rows, beside(pivots, int32)), batch_of(pivots, 1), 1);
  return run(row_order_op, batch_of(pivots, 1), {.rows = rows, .columns = pivots.size(-1), .transposed = inverse},
             {pivots}, {{{rows}, int32}})[0];
}

Tensor run_triangular(const Tensor& t, const Tensor& b, bool lower, bool unit_diagonal) {
  const Shape batch = common_batch(triangular_op.name, t, b);
  const std::int64_t n = b.size(-2);
  const std::int64_t count = b.size(-1);
  // One matrix takes a whole batch as its columns, and is not copied.
  if (numel(batch) > 1 && numel(batch_of(t)) == 1) {
    const Tensor columns = reshape(moveaxis(b.detach(), -2, 0), {n, numel(batch) * count});
    const Tensor x = run_triangular(reshape(t.detach(), {n, n}), columns, lower, unit_diagonal);
    return moveaxis(reshape(x, extended(extended({n}, batch), {count})), 0, -2);
  }
  const bool transposed = ops::is_column_major(t);
  const DenseProblem problem{.rows = n,
                             .columns = count,
                             .lower = lower != transposed,
                             .transposed = transposed,
                             .unit_diagonal = unit_diagonal};
  return run(triangular_op, batch, problem, {spread(transposed ? turned(t) : t, batch), spread(b, batch)},
             {{{n, count}, b.dtype()}})[0];
}

Outcome run_cholesky(const Tensor& a) {
  const std::int64_t n = a.size(-1);
  const bool turns = !support_for(a).has_upper_cholesky || ops::is_column_major(a);
  const Tensors found = run(cholesky_op, batch_of(a), {.rows = n, .columns = n, .lower = turns},
                            {turns ? turned(a) : a}, {{{n, n}, a.dtype()}, {{}, int32}});
  return {turns ? transpose(found[0]) : found[0], found[1]};
}

Outcome run_banded(Bandwidth width, const Tensor& bands, const Tensor& b) {
  const std::int64_t n = b.size(-2);
  const Tensor spare = zeros(extended(batch_of(b), {n, width.lower}), beside(b, b.dtype()));
  const Tensors found =
      run(banded_op, batch_of(b), {.rows = n, .columns = b.size(-1), .depth = width.lower},
          {concat({spare, turned(bands)}, -1), turned(b)}, {{{b.size(-1), n}, b.dtype()}, {{}, int32}});
  return {transpose(found[0]), found[1]};
}

Qr run_qr(const Tensor& a, std::optional<std::int64_t> columns) {
  const std::int64_t m = a.size(-2);
  const std::int64_t n = a.size(-1);
  const std::int64_t k = std::min(m, n);
  const Tensors packed =
      run(reflectors_op, batch_of(a), {.rows = m, .columns = n}, {turned(a)}, {{{n, m}, a.dtype()}, {{k}, a.dtype()}});
  const Tensor r = triu(rows_of(transpose(packed[0]), {0, k}));
  if (!columns) return {.r = r};
  if (k == 0) return {identities(a, m, *columns), r};
  const Tensor q = run(orthogonal_op, batch_of(a), {.rows = m, .columns = *columns, .depth = k},
                       {rows_of(packed[0], {0, k}), packed[1]}, {{{*columns, m}, a.dtype()}})[0];
  return {transpose(q), r};
}

// The transpose of a Hermitian matrix is its conjugate, with conjugate eigenvectors.
EigOutcome run_eigh(const Tensor& a, bool lower, bool vectors) {
  if (!support_for(a).has_eigh && a.numel() > 0) return eigh_by_rotations(hermitian_from(a, lower), vectors);
  const std::int64_t n = a.size(-1);
  const Tensors found = run(eigh_op, batch_of(a), {.rows = n, .columns = n, .lower = true, .vectors = vectors},
                            {lower ? turned(a) : a}, {{{n}, component(a.dtype())}, {{}, int32}, {{n, n}, a.dtype()}});
  if (!vectors) return {{found[0], {}}, found[1]};
  return {{found[0], lower ? transpose(found[2]) : adjoint(found[2])}, found[1]};
}

EigOutcome run_eig(const Tensors& pencil, bool vectors) {
  const Tensor& a = pencil[0];
  const Tensor scale = support_for(a).scales_input || a.numel() == 0 ? Tensor() : scale_of(a);
  EigOutcome found = eig_as_given(scale.defined() ? Tensors{a / per_matrix(scale)} : pencil, vectors);
  if (vectors && !is_complex(a.dtype())) found.eigenvectors = unpacked_pairs(found.eigenvectors, found.eigenvalues);
  if (scale.defined()) found.eigenvalues = found.eigenvalues * as_column(scale);
  return found;
}

SvdOutcome run_svd(const Tensor& a, bool vectors, bool full) {
  const std::int64_t m = a.size(-2);
  const std::int64_t n = a.size(-1);
  const std::int64_t k = std::min(m, n);
  if (a.numel() == 0) {
    const Tensor values = zeros(extended(batch_of(a), {k}), beside(a, component(a.dtype())));
    return {{identities(a, m, full ? m : k), values, identities(a, full ? n : k, n)},
            zeros(batch_of(a), beside(a, int32))};
  }
  const auto factor = support_for(a).has_svd ? tall_svd : svd_by_rotations;
  if (m > n) return factor(a.detach(), vectors, full);
  SvdOutcome found = factor(turned(a), vectors, full);
  if (vectors) found.u = transpose(std::exchange(found.vh, transpose(found.u)));
  return found;
}

Tensors run_schur(const Tensors& pencil) {
  const std::int64_t n = pencil[0].size(-1);
  Parts parts{{{}, int32}};
  Tensors inputs;
  for (const Tensor& matrix : pencil) {
    inputs.push_back(turned(matrix));
    parts.insert(parts.end(), 2, {{n, n}, matrix.dtype()});
  }
  Tensors found = run(schur_op, batch_of(pencil[0]), {.rows = n, .columns = n}, inputs, parts);
  for (Tensor& matrix : std::span(found).subspan(1)) matrix = transpose(matrix);
  return found;
}

Rotated run_jacobi(const Tensor& a, bool hermitian) {
  const std::int64_t n = a.size(-1);
  const Tensors found = run(jacobi_op, batch_of(a), {.rows = n, .columns = n, .hermitian = hermitian},
                            {concat({a, identities(a, n, n)}, -2)}, {{{2 * n, n}, a.dtype()}, {{}, int32}});
  return {rows_of(found[0], {0, n}), rows_of(found[0], {n}), (found[1] >= kernel::most_jacobi_sweeps).to(int32)};
}

}  // namespace frit::linalg::factoring
