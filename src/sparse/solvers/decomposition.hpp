#pragma once

#include <memory>

#include "sparse/direct/factors.hpp"

// A matrix's factors on the host, with the order and the scaling that they were made in.
namespace frit::sparse::solvers {

enum class DirectMethod : std::uint8_t { Lu, Cholesky, Qr };

std::string_view name_of(DirectMethod method);

// What depends on the pattern alone.
struct Analysis {
  std::vector<int> starts, indices;
  std::vector<int> rows, columns;  // The row or column for each place. QR leaves out empty rows.
};

template <class T>
class Decomposition {
 public:
  // `a` is not wide. Without `analysis`, it makes one.
  Decomposition(DirectMethod method, const HostMatrix<T>& a, std::shared_ptr<const Analysis> analysis);

  [[nodiscard]] const std::shared_ptr<const Analysis>& analysis() const { return analysis_; }
  [[nodiscard]] std::int64_t nnz() const { return factors_ ? factors_->nnz() : 0; }

  // Writes the pseudo-inverse, or its adjoint, times `b` to `x`, which holds zeros.
  void solve(std::span<const T> b, std::span<T> x, bool adjoint) const;

 private:
  void find_scales(const HostMatrix<T>& a);
  [[nodiscard]] HostMatrix<T> arranged(const HostMatrix<T>& a) const;
  void check_condition() const;
  [[nodiscard]] std::vector<T> refined(const std::vector<T>& b, bool adjoint) const;
  [[noreturn]] void refuse(std::string_view reason) const;

  DirectMethod method_;
  std::shared_ptr<const Analysis> analysis_;
  std::vector<double> row_scales_, column_scales_;
  HostMatrix<T> matrix_;                 // Scaled and ordered.
  std::unique_ptr<Factors<T>> factors_;  // Null without columns.
};

}  // namespace frit::sparse::solvers
