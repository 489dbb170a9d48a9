#pragma once

#include <complex>
#include <span>
#include <string_view>
#include <vector>

#include "frit/sparse.hpp"

// Matrices in host memory, for what is set up or factorized there. `T` is `double` or `std::complex<double>`.
namespace frit::sparse::solvers {

inline double conjugate(double x) { return x; }
inline std::complex<double> conjugate(std::complex<double> x) { return std::conj(x); }

// Calls `visit` with a zero of the type that holds `dtype` on the host.
template <class Visit>
decltype(auto) with_host_type(DType dtype, Visit visit) {
  return is_complex(dtype) ? visit(std::complex<double>()) : visit(0.0);
}

// CSR, with ascending columns in each row.
template <class T>
struct HostMatrix {
  // Raises in the name of `op` if a value is not finite.
  static HostMatrix download(std::string_view op, const Matrix& a);
  // On the device of `like`, and in its dtype or else float32.
  [[nodiscard]] Matrix upload(const Matrix& like) const;

  [[nodiscard]] int rows() const { return static_cast<int>(starts.size()) - 1; }
  void push(int column, T value) {
    indices.push_back(column);
    values.push_back(value);
  }
  void end_row();

  [[nodiscard]] std::vector<T> diagonal() const;
  [[nodiscard]] HostMatrix adjoint() const;
  [[nodiscard]] HostMatrix times(const HostMatrix& other) const;

  int columns = 0;
  std::vector<int> starts{0};
  std::vector<int> indices = {};
  std::vector<T> values = {};
};

// Collects the terms of one row at a time, in any order.
template <class T>
class RowSums {
 public:
  explicit RowSums(int columns) : sums_(columns), present_(columns) {}

  void add(int column, T value) {
    if (present_[column] == 0) touched_.push_back(column);
    present_[column] = 1;
    sums_[column] += value;
  }
  // Appends the row to `target`, and starts the next.
  void finish(HostMatrix<T>& target);

 private:
  std::vector<T> sums_;
  std::vector<std::uint8_t> present_;
  std::vector<int> touched_;
};

// A fixed vector with elements in [-1, 1) that favours no direction.
std::vector<double> scattered(std::int64_t count, std::uint64_t seed = 0);

}  // namespace frit::sparse::solvers
