#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/tuple.h>

#include <frit/nn/graph.hpp>
#include <frit/sparse.hpp>

#include "casters.hpp"

using namespace frit;
using sparse::Matrix;
using std::filesystem::path;

namespace {

const auto given = nb::arg();
const auto maybe = nb::arg().none();

// Whatever may analyse a pattern releases the GIL.
void bind_matrix(nb::module_& m) {
  nb::class_<Matrix>(m, "SparseMatrix")
      .def("shape", &Matrix::shape)
      .def("nnz", &Matrix::nnz)
      .def("format", &Matrix::format)
      .def("values", [](const Matrix& a) { return a.values(); })
      .def("indptr", &Matrix::indptr, Waits())
      .def("indices", &Matrix::indices, Waits())
      .def("row_indices", &Matrix::row_indices, Waits())
      .def("column_indices", &Matrix::column_indices, Waits())
      .def("with_values", &Matrix::with_values)
      .def("to_format", nb::overload_cast<sparse::Format>(&Matrix::to, nb::const_), Waits())
      .def("cast", nb::overload_cast<DType>(&Matrix::to, nb::const_))
      .def("move", nb::overload_cast<Device>(&Matrix::to, nb::const_), Waits())
      .def("to_dense", &Matrix::to_dense, Waits())
      .def("transpose", &sparse::transpose)
      .def("conj", &sparse::conj)
      .def("tril", &sparse::tril, Waits())
      .def("triu", &sparse::triu, Waits())
      .def("eliminate_zeros", &sparse::eliminate_zeros, Waits())
      .def("diagonal", &sparse::diagonal, Waits())
      .def("matmul", nb::overload_cast<const Matrix&, const Tensor&>(&sparse::matmul), Waits())
      .def("matmul_sparse", nb::overload_cast<const Matrix&, const Matrix&>(&sparse::matmul), Waits())
      .def(
          "matmul_from_left", [](const Matrix& a, const Tensor& x) { return sparse::matmul(x, a); }, Waits())
      .def("sampled_matmul", &sparse::sampled_matmul, Waits())
      .def(
          "solve_triangular",
          [](const Matrix& a, const Tensor& b, bool lower, bool unit_diagonal, bool check) {
            return sparse::solve_triangular(a, b, {lower, unit_diagonal, check});
          },
          Waits())
      .def(
          "add", [](const Matrix& a, const Matrix& b) { return a + b; }, Waits())
      .def(
          "subtract", [](const Matrix& a, const Matrix& b) { return a - b; }, Waits())
      .def(
          "multiply_sparse", [](const Matrix& a, const Matrix& b) { return a * b; }, Waits())
      .def(
          "multiply", [](const Matrix& a, const Operand& factor) { return a * factor; }, Waits())
      .def(
          "divide", [](const Matrix& a, const Operand& divisor) { return a / divisor; }, Waits())
      .def("negative", [](const Matrix& a) { return -a; })
      .def("abs", &sparse::abs)
      .def("maximum", &sparse::maximum, Waits())
      .def("minimum", &sparse::minimum, Waits())
      .def("sum", &sparse::sum, maybe, Waits())
      .def("mean", &sparse::mean, maybe, Waits())
      .def("max", &sparse::max, maybe, Waits())
      .def("min", &sparse::min, maybe, Waits())
      .def("norm", &sparse::norm, given, maybe, Waits())
      .def(
          "scale",
          [](const Matrix& a, const MaybeTensor& rows, const MaybeTensor& columns) {
            return sparse::scale(a, or_undefined(rows), or_undefined(columns));
          },
          maybe, maybe, Waits())
      .def(
          "equilibrate",
          [](const Matrix& a, std::int64_t iterations) {
            const auto [matrix, rows, columns] = sparse::equilibrate(a, {iterations});
            return std::tuple(matrix, rows, columns);
          },
          Waits());
}

void bind_graph(nb::module_& m) {
  nb::enum_<nn::Aggregation>(m, "Aggregation")
      .value("sum", nn::Aggregation::Sum)
      .value("add", nn::Aggregation::Sum)
      .value("mean", nn::Aggregation::Mean)
      .value("max", nn::Aggregation::Max)
      .value("min", nn::Aggregation::Min);
  nb::class_<nn::Graph>(m, "Graph")
      .def(
          "aggregate",
          [](const nn::Graph& graph, const Tensor& x, nn::Aggregation aggregation, const MaybeTensor& weights) {
            return graph.aggregate(x, aggregation, or_undefined(weights));
          },
          given, given, maybe, Waits())
      .def("adjacency", &nn::Graph::adjacency, Waits())
      .def(
          "normalized_adjacency",
          [](const nn::Graph& graph, const Tensor& weights, double loop_weight) {
            return graph.normalized_adjacency(weights, {loop_weight});
          },
          Waits());
  m.def(
      "graph",
      [](const Tensor& edges, std::int64_t sources, std::int64_t targets) {
        return nn::Graph(edges, sources, targets);
      },
      Waits());
}

}  // namespace

void bind_sparse(nb::module_& m) {
  nb::enum_<sparse::Format>(m, "SparseFormat")
      .value("csr", sparse::Format::Csr)
      .value("csc", sparse::Format::Csc)
      .value("coo", sparse::Format::Coo);
  nb::enum_<sparse::Norm>(m, "SparseNorm")
      .value("frobenius", sparse::Norm::Frobenius)
      .value("one", sparse::Norm::One)
      .value("infinity", sparse::Norm::Infinity);
  nb::enum_<sparse::Symmetry>(m, "SparseSymmetry")
      .value("general", sparse::Symmetry::General)
      .value("symmetric", sparse::Symmetry::Symmetric)
      .value("skew_symmetric", sparse::Symmetry::SkewSymmetric)
      .value("hermitian", sparse::Symmetry::Hermitian);
  bind_matrix(m);
  bind_graph(m);
  m.def("sparse_csr", &sparse::csr_matrix, Waits());
  m.def("sparse_csc", &sparse::csc_matrix, Waits());
  m.def("sparse_coo", &sparse::coo_matrix, Waits());
  m.def("sparse_from_dense", &sparse::from_dense, Waits());
  m.def("sparse_identity", &sparse::identity, Waits());
  m.def("sparse_diags", &sparse::diags, Waits());
  m.def("sparse_prune_2_4", &sparse::prune_2_4, Waits());
  m.def("read_matrix_market", &sparse::read_matrix_market, Waits());
  m.def(
      "write_matrix_market",
      [](const Matrix& a, const path& file, sparse::Symmetry symmetry, const std::string& comment) {
        sparse::write_matrix_market(a, file, {symmetry, comment});
      },
      Waits());
}
