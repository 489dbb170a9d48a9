#include <algorithm>
#include <numeric>

#include "ops/recording/axes.hpp"
#include "sparse/assembly.hpp"

namespace frit::sparse {
namespace {

Matrix assemble(std::string_view op, const Tensor& values, const Positions& rows, const Positions& columns,
                const Shape& shape, Format format) {
  const Tensor floats = checked_values(op, values, std::ssize(rows));
  const Assembly assembly(rows, columns, shape);
  return MatrixAccess::make(assembly.pattern(), contiguous(assembly.arrange(floats)), format);
}

Matrix compressed(std::string_view op, const Tensor& values, const Tensor& indices, const Tensor& indptr, Shape shape,
                  Format format) {
  const std::int64_t count = numel(ops::node_of(indices, op)->shape);
  check_matrix_shape(op, shape, count);
  if (format == Format::Csc) std::swap(shape[0], shape[1]);
  const Positions found = read_indices(op, "indices", indices, shape[1]);
  const Positions starts = read_indices(op, "indptr", indptr, count + 1);
  if (std::ssize(starts) != shape[0] + 1)
    fail<ShapeError>(op, ": indptr needs ", shape[0] + 1, " elements, not ", starts.size());
  if (starts[0] != 0 || starts.back() != count)
    fail<ValueError>(op, ": indptr must go from 0 to ", count, ", not from ", starts[0], " to ", starts.back());
  if (const auto fall = std::ranges::is_sorted_until(starts); fall != starts.end())
    fail<ValueError>(op, ": indptr falls from ", fall[-1], " to ", fall[0], " at position ", fall - starts.begin());
  bool is_canonical = true;
  for (std::int64_t line = 0; line < shape[0] && is_canonical; ++line) {
    const auto end = found.begin() + starts[line + 1];
    is_canonical = std::adjacent_find(found.begin() + starts[line], end, std::greater_equal()) == end;
  }
  if (is_canonical) {
    return MatrixAccess::make(std::make_shared<Pattern>(shape[1], starts, found),
                              contiguous(checked_values(op, values, count)), format);
  }
  Positions lines(count);
  for (std::int32_t line = 0; line < shape[0]; ++line)
    std::fill(lines.begin() + starts[line], lines.begin() + starts[line + 1], line);
  return assemble(op, values, lines, found, shape, format);
}

}  // namespace

Matrix csr_matrix(const Tensor& values, const Tensor& indices, const Tensor& indptr, const Shape& shape) {
  return compressed("csr_matrix", values, indices, indptr, shape, Format::Csr);
}

Matrix csc_matrix(const Tensor& values, const Tensor& indices, const Tensor& indptr, const Shape& shape) {
  return compressed("csc_matrix", values, indices, indptr, shape, Format::Csc);
}

Matrix coo_matrix(const Tensor& values, const Tensor& rows, const Tensor& columns, const Shape& shape) {
  constexpr std::string_view op = "coo_matrix";
  check_matrix_shape(op, shape, numel(ops::node_of(rows, op)->shape));
  const Positions row_list = read_indices(op, "rows", rows, shape[0]);
  const Positions column_list = read_indices(op, "columns", columns, shape[1]);
  if (row_list.size() != column_list.size())
    fail<ShapeError>(op, ": there are ", row_list.size(), " row indices, but ", column_list.size(), " column indices");
  return assemble(op, values, row_list, column_list, shape, Format::Coo);
}

Matrix from_dense(const Tensor& x) {
  check_matrix_shape("from_dense", ops::node_of(x, "from_dense")->shape, 0);
  const Tensors places = nonzero(x != 0);
  return coo_matrix(x[{places[0], places[1]}], places[0], places[1], x.shape()).to(Format::Csr);
}

Matrix identity(std::int64_t size, const TensorOptions& options) {
  check_matrix_shape("sparse.identity", {size, size}, size);
  Positions starts(size + 1);
  std::iota(starts.begin(), starts.end(), 0);
  return MatrixAccess::make(std::make_shared<Pattern>(size, starts, Positions(starts.begin(), starts.end() - 1)),
                            checked_values("sparse.identity", ones({size}, options), size));
}

Matrix diags(const Tensors& diagonals, const std::vector<std::int64_t>& offsets, const Shape& shape) {
  constexpr std::string_view op = "diags";
  check_matrix_shape(op, shape, 0);
  if (diagonals.empty() || diagonals.size() != offsets.size())
    fail<ValueError>(op, ": needs as many offsets as diagonals, and at least one, not ", offsets.size(), " and ",
                     diagonals.size());
  Positions rows;
  Positions columns;
  Tensors parts;
  for (std::size_t i = 0; i < offsets.size(); ++i) {
    const std::int64_t offset = offsets[i];
    if (offset < -shape[0] || offset > shape[1])
      fail<ValueError>(op, ": the offset ", offset, " lies outside a matrix of shape ", shape);
    const std::int64_t first = std::max<std::int64_t>(-offset, 0);
    const std::int64_t length = std::min(shape[0], shape[1] - offset) - first;
    if (ops::rank_of(op, diagonals[i]) > 1 || (diagonals[i].numel() != 1 && diagonals[i].numel() != length))
      fail<ShapeError>(op, ": the diagonal ", offset, " needs 1 or ", length, " elements, not shape ",
                       diagonals[i].shape());
    check_matrix_shape(op, shape, std::ssize(rows) + length);
    parts.push_back(broadcast_to(diagonals[i], {length}));
    for (std::int64_t row = first; row < first + length; ++row) {
      rows.push_back(static_cast<std::int32_t>(row));
      columns.push_back(static_cast<std::int32_t>(row + offset));
    }
  }
  return assemble(op, concat(parts), rows, columns, shape, Format::Csr);
}

Matrix prune_2_4(const Tensor& x) {
  constexpr std::string_view op = "prune_2_4";
  if (ops::rank_of(op, x) != 2 || x.size(1) % 4 != 0)
    fail<ShapeError>(op, ": needs a matrix with a multiple of 4 columns, not shape ", x.shape());
  const std::int64_t rows = x.size(0);
  const std::int64_t groups = x.size(1) / 4;
  const Tensor fours = reshape(x, {rows, groups, 4});
  const Tensor kept = sort(topk(abs(fours.detach().to(inexact(x.dtype()))), 2).indices);
  const Tensor columns = kept + 4 * ops::positions_along(kept, 1);
  return csr_matrix(flatten(take_along_axis(fours, kept)), flatten(columns),
                    arange(rows + 1, {.device = Device()}) * (2 * groups), x.shape());
}

}  // namespace frit::sparse
