#include "frit/autocast.hpp"
#include "onnx/operators/quantization.hpp"

namespace frit::onnx::importer {
namespace {

Value run_gemm(NodeContext& c) {
  const Tensor a = c.flag("transA") && c.rank(0) > 1 ? transpose(c[0]) : c[0];
  const Tensor b = c.flag("transB") ? transpose(c.ranked(1, 2)) : c.ranked(1, 2);
  const double alpha = c.real("alpha", 1);
  const double beta = c.real("beta", 1);
  const Tensor addend = beta != 0 ? c.optional(2) : Tensor();
  const bool is_bias = !addend.defined() || (beta == 1 && addend.shape() == Shape{b.size(1)});
  if (is_floating(a.dtype()) && alpha == 1 && is_bias) return linear(a, transpose(b), addend);
  const auto scaled = [](const Tensor& x, double factor) {
    return factor == 1 ? x : (is_floating(x.dtype()) ? x : x.to(widest_float())) * factor;
  };
  const Tensor result = scaled(matmul(wide(a), wide(b)), alpha);
  if (!addend.defined()) return result.to(a.dtype());
  return (result + broadcast_to(scaled(wide(addend), beta), result.shape())).to(a.dtype());
}

Value run_einsum(NodeContext& c) {
  constexpr std::size_t most_operands = 32;
  if (c.count() > most_operands) fail<ValueError>("frit takes up to ", most_operands, " operands, not ", c.count());
  Tensors operands;
  for (std::size_t i = 0; i < c.count(); ++i) operands.push_back(c[i]);
  const Tensor result = einsum(c.word("equation"), operands);
  return is_floating(result.dtype()) ? result : result.to(operands[0].dtype());
}

Value run_grouped_matmul(NodeContext& c) {
  const Tensor x = c.ranked(0, 2);
  const Tensor weights = c.flag("transB") ? transpose(c.ranked(1, 3)) : c.ranked(1, 3);
  const Tensor groups = c.ranked(2, 2);
  // Whichever is smaller: all groups' results, or a copy of each chosen matrix.
  Tensor result;
  if (weights.size(0) <= product({groups.size(1), x.size(1)})) {
    result = take_along_axis(transpose(matmul(wide(x), wide(weights)), 0, 1), expand_dims(groups, 2), 1);
  } else {
    result = squeeze(matmul(wide(x)[{Slice{}, newaxis, newaxis}], wide(take(weights, groups))), 2);
  }
  return (c.has(3) ? result + take(c[3], groups) : result).to(x.dtype());
}

Tensor exact_matmul(const Tensor& a, const Tensor& b) {
  const Autocast off(std::nullopt);
  if (a.size(-1) <= exact_terms || a.size(-1) != b.size(b.ndim() > 1 ? -2 : 0)) return matmul(a, b).to(int32);
  Tensor total = zeros({}, {int32});
  for (std::int64_t start = 0; start < a.size(-1); start += exact_terms) {
    const Slice terms{start, start + exact_terms};
    total = total + matmul(sliced(a, -1, terms), sliced(b, b.ndim() > 1 ? -2 : 0, terms)).to(int32);
  }
  return total;
}

Value run_matmul_integer(NodeContext& c) { return exact_matmul(centred(c, 0, 2, -2), centred(c, 1, 3, -1)); }

Value run_qlinear_matmul(NodeContext& c) {
  const auto scale = [&](std::size_t input, bool of_rows) {
    const Tensor given = c[input].to(float32);
    if (given.numel() == 1) return reshape(given, {});
    return of_rows && given.ndim() == 1 ? expand_dims(given, 1) : given;
  };
  const Tensor sums = exact_matmul(centred(c, 0, 2, -2), centred(c, 3, 5, -1));
  return requantized(sums, scale(1, true) * scale(4, false) / scale(6, true), c[7]);
}

// Gaussian elimination, with the largest element of each column as the pivot.
Value run_det(NodeContext& c) {
  constexpr std::int64_t most_rows = 1024;
  Tensor rest = wide(c.ranked(0, 2, max_rank));
  if (rest.size(-1) != rest.size(-2) || rest.size(-1) > most_rows)
    fail<ShapeError>("needs square matrices of up to ", most_rows, " rows, not shape ", rest.shape());
  Tensor result = ones(joined(part_of(rest.shape(), 0, rest.ndim() - 2), {1, 1}), {rest.dtype()});
  while (rest.size(-1) > 0) {
    const Tensor best = argmax(abs(sliced(rest, -1, Slice{0, 1})), -2, {true});
    const Tensor row = take_along_axis(rest, best, -2);
    const Tensor pivot = sliced(row, -1, Slice{0, 1});
    const Tensor is_swapped = expand_dims(arange(1, rest.size(-2)), 1) == best;
    const Tensor others = where(is_swapped, sliced(rest, -2, Slice{0, 1}), sliced(rest, -2, Slice{1}));
    result = result * where(best == 0, pivot, -pivot);
    rest = sliced(others - sliced(others, -1, Slice{0, 1}) / where(pivot == 0, 1, pivot) * row, -1, Slice{1});
  }
  return squeeze(result, {-2, -1}).to(c.value(0).dtype());
}

constexpr Operator table[]{
    {"Det", run_det},
    {"Einsum", run_einsum, 1, any_number, "equation!"},
    {"Gemm", run_gemm, 2, 3, "alpha beta transA transB", Layer},
    {"GroupedMatMul", run_grouped_matmul, 3, 4, "transB", Layer},
    {"MatMul", [](NodeContext& c) -> Value { return matmul(c[0], c[1]); }, 2, 2, "", Layer},
    {"MatMulInteger", run_matmul_integer, 2, 4},
    {"QLinearMatMul", run_qlinear_matmul, 8, 8},
};

}  // namespace

Operators product_operators() { return table; }

}  // namespace frit::onnx::importer
