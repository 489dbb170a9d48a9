#include "sparse/solvers/host_matrix.hpp"

#include <algorithm>
#include <numeric>
#include <random>

#include "ops/recording/axes.hpp"

namespace frit::sparse::solvers {

template <class T>
HostMatrix<T> HostMatrix<T>::download(std::string_view op, const Matrix& a) {
  const Matrix csr = a.with_values(a.values().detach()).to(Device()).to(Format::Csr);
  HostMatrix found{static_cast<int>(a.shape()[1]), csr.indptr().to_vector<int>(), csr.indices().to_vector<int>(),
                   csr.values().to_vector<T>()};
  for (int row = 0; row < found.rows(); ++row) {
    for (int k = found.starts[row]; k < found.starts[row + 1]; ++k) {
      if (!std::isfinite(std::real(found.values[k])) || !std::isfinite(std::imag(found.values[k])))
        fail<LinAlgError>(op, ": the matrix holds NaN or infinity in row ", row, " and column ", found.indices[k]);
    }
  }
  return found;
}

template <class T>
Matrix HostMatrix<T>::upload(const Matrix& like) const {
  const TensorOptions host{.device = Device()};
  const Tensor entries = asarray(values, host).to(widened(like.dtype())).to(like.device());
  return csr_matrix(entries, asarray(indices, host), asarray(starts, host), {rows(), columns});
}

template <class T>
void HostMatrix<T>::end_row() {
  if (indices.size() > INT32_MAX) fail<ValueError>("a sparse factor or coarse matrix would have 2^31 entries or more");
  starts.push_back(static_cast<int>(indices.size()));
}

template <class T>
std::vector<T> HostMatrix<T>::diagonal() const {
  std::vector<T> found(rows());
  for (int row = 0; row < rows(); ++row) {
    for (int k = starts[row]; k < starts[row + 1]; ++k) {
      if (indices[k] == row) found[row] = values[k];
    }
  }
  return found;
}

template <class T>
HostMatrix<T> HostMatrix<T>::adjoint() const {
  HostMatrix result{rows(), std::vector<int>(columns + 1), std::vector<int>(indices.size()),
                    std::vector<T>(values.size())};
  for (const int column : indices) ++result.starts[column + 1];
  std::partial_sum(result.starts.begin(), result.starts.end(), result.starts.begin());
  std::vector<int> next = result.starts;
  for (int row = 0; row < rows(); ++row) {
    for (int k = starts[row]; k < starts[row + 1]; ++k) {
      const int place = next[indices[k]]++;
      result.indices[place] = row;
      result.values[place] = conjugate(values[k]);
    }
  }
  return result;
}

template <class T>
HostMatrix<T> HostMatrix<T>::times(const HostMatrix& other) const {
  HostMatrix result{other.columns};
  result.indices.reserve(std::max(indices.size(), other.indices.size()));
  result.values.reserve(result.indices.capacity());
  RowSums<T> sums(other.columns);
  for (int row = 0; row < rows(); ++row) {
    for (int k = starts[row]; k < starts[row + 1]; ++k) {
      for (int l = other.starts[indices[k]]; l < other.starts[indices[k] + 1]; ++l)
        sums.add(other.indices[l], values[k] * other.values[l]);
    }
    sums.finish(result);
  }
  return result;
}

template <class T>
void RowSums<T>::finish(HostMatrix<T>& target) {
  std::ranges::sort(touched_);
  for (const int column : touched_) {
    target.push(column, std::exchange(sums_[column], T{}));
    present_[column] = 0;
  }
  touched_.clear();
  target.end_row();
}

std::vector<double> scattered(std::int64_t count, std::uint64_t seed) {
  std::mt19937_64 bits(seed);
  std::vector<double> values(count);
  for (double& value : values) value = static_cast<double>(bits() >> 11) * 0x1p-52 - 1;
  return values;
}

template struct HostMatrix<double>;
template struct HostMatrix<std::complex<double>>;
template class RowSums<double>;
template class RowSums<std::complex<double>>;

}  // namespace frit::sparse::solvers
