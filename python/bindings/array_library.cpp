#include <nanobind/stl/string_view.h>

#include <frit/ops.hpp>

#include "casters.hpp"

using namespace frit;

namespace {

using Int = std::int64_t;

void bind_shapes(nb::module_& m) {
  m.def("moveaxis", [](const Tensor& x, const std::vector<Int>& from, const std::vector<Int>& to) {
    return moveaxis(x, from, to);
  });
  m.def("flip", [](const Tensor& x, const AxisList& axes) { return flip(x, to_axes(axes)); });
  m.def("roll",
        [](const Tensor& x, const Shape& shifts, const AxisList& axes) { return roll(x, shifts, to_axes(axes)); });
  m.def("can_view", &can_view)
      .def("unfold", &unfold)
      .def("diagonal", &diagonal)
      .def("broadcast_shapes", &broadcast_shapes);
  m.def("split", &split).def("split_at", &split_at).def("chunk", &chunk).def("unstack", &unstack);
  m.def("tile", &tile).def("repeat", &repeat, Waits()).def("diff", &diff);
  m.def("tril", &tril).def("triu", &triu).def("diag", &diag).def("diagflat", &diagflat);
  m.def("meshgrid",
        [](const Tensors& vectors, int indexing) { return meshgrid(vectors, static_cast<GridIndexing>(indexing)); });
  m.def("pad", [](const Tensor& x, const std::vector<std::pair<Int, Int>>& pairs, int mode, Scalar value) {
    std::vector<PadWidth> widths;
    widths.reserve(pairs.size());
    for (const auto& [before, after] : pairs) widths.push_back({before, after});
    return pad(x, widths, {static_cast<PadMode>(mode), value});
  });
}

void bind_indexing(nb::module_& m) {
  m.def("take_along_axis", &take_along_axis).def("index_select", &index_select).def("gather_nd", &gather_nd);
  m.def("put", &put).def("scatter", &scatter).def("masked_fill", &masked_fill);
  m.def("scatter_reduce",
        [](const Tensor& x, Int axis, const Tensor& index, const Operand& source, int reduction, bool include_self) {
          return scatter_reduce(x, axis, index, source, static_cast<ScatterReduction>(reduction), {include_self});
        });
  m.def("masked_select", &masked_select, Waits()).def("nonzero", &nonzero, Waits()).def("one_hot", &one_hot, Waits());
  m.def(
      "bincount",
      [](const Tensor& x, const MaybeTensor& weights, Int least) {
        return bincount(x, {or_undefined(weights), least});
      },
      Waits());
}

void bind_sorting(nb::module_& m) {
  m.def("sort", [](const Tensor& x, Int axis, bool descending) { return sort(x, axis, {descending}); });
  m.def("argsort", [](const Tensor& x, Int axis, bool descending) { return argsort(x, axis, {descending}); });
  m.def("sort_with_indices", [](const Tensor& x, Int axis, bool descending) {
    const auto [values, indices] = sort_with_indices(x, axis, {descending});
    return Tensors{values, indices};
  });
  m.def("running_extremes", [](const Tensor& x, Int axis, bool largest) {
    const auto [values, indices] = (largest ? cummax : cummin)(x, axis);
    return Tensors{values, indices};
  });
  m.def("logcumsumexp", &logcumsumexp);
  m.def("topk", [](const Tensor& x, Int k, Int axis, bool largest) {
    const auto [values, indices] = topk(x, k, axis, {largest});
    return Tensors{values, indices};
  });
  m.def("searchsorted",
        [](const Tensor& sorted, const Operand& values, bool right) { return searchsorted(sorted, values, {right}); });
  m.def(
      "unique",
      [](const Tensor& x) {
        const auto [values, indices, inverse, counts] = unique(x);
        return Tensors{values, indices, inverse, counts};
      },
      Waits());
}

void bind_products(nb::module_& m) {
  m.def("einsum", &einsum).def("vecdot", &vecdot).def("kron", &kron).def("int_matmul", &int_matmul);
  m.def("tensordot", nb::overload_cast<const Tensor&, const Tensor&, Int>(&tensordot));
  m.def("tensordot_over", nb::overload_cast<const Tensor&, const Tensor&, const Shape&, const Shape&>(&tensordot));
  m.def("grouped_matmul", &grouped_matmul);
  m.def("scaled_matmul",
        [](const Tensor& a, const Tensor& b, const Operand& scale_a, const Operand& scale_b, const MaybeTensor& bias,
           DType dtype) { return scaled_matmul(a, b, scale_a, scale_b, {or_undefined(bias), dtype}); });
  m.def("semiring_matmul", [](const Tensor& a, const Tensor& b, int semiring) {
    return semiring_matmul(a, b, static_cast<Semiring>(semiring));
  });
}

void bind_statistics(nb::module_& m) {
  m.def("skew", [](const Tensor& x, const AxisList& axes, bool bias, bool keep) {
    return skew(x, to_axes(axes), {bias, keep});
  });
  m.def("kurtosis", [](const Tensor& x, const AxisList& axes, bool fisher, bool bias, bool keep) {
    return kurtosis(x, to_axes(axes), {fisher, bias, keep});
  });
  m.def(
      "quantile",
      [](bool percent, const Tensor& x, const Operand& q, const AxisList& axes, int method, bool keep) {
        return (percent ? percentile : quantile)(x, q, to_axes(axes), {static_cast<QuantileMethod>(method), keep});
      },
      Waits());
  m.def("mode", [](const Tensor& x, const AxisList& axes, bool keep) {
    const auto [values, counts] = mode(x, to_axes(axes), {keep});
    return Tensors{values, counts};
  });
  m.def(
      "histogram",
      [](const Tensor& x, const Operand& bins, std::optional<std::pair<double, double>> range,
         const MaybeTensor& weights, bool density) {
        const auto [counts, edges] = histogram(x, bins, {range, or_undefined(weights), density});
        return Tensors{counts, edges};
      },
      Waits());
  m.def("cov",
        [](const Tensor& x, bool rowvar, double correction, const MaybeTensor& counts, const MaybeTensor& weights) {
          return cov(x, {rowvar, correction, or_undefined(counts), or_undefined(weights)});
        });
  m.def("corrcoef", [](const Tensor& x, bool rowvar) { return corrcoef(x, {rowvar}); });
  m.def("cdist", [](const Tensor& a, const Tensor& b, int metric, double p) {
    return cdist(a, b, {static_cast<Metric>(metric), p});
  });
  m.def("pdist", [](const Tensor& x, int metric, double p) { return pdist(x, {static_cast<Metric>(metric), p}); });
  m.def("squareform", &squareform);
}

}  // namespace

// An enumerator arrives as its number.
void bind_array_library(nb::module_& m) {
  bind_shapes(m);
  bind_indexing(m);
  bind_sorting(m);
  bind_products(m);
  bind_statistics(m);
}
