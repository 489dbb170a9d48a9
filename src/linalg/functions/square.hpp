#pragma once

#include <complex>
#include <cstdint>
#include <limits>
#include <vector>

// Arithmetic on the triangular matrices of Schur forms, in host memory.
namespace frit::linalg::host {

using Complex = std::complex<double>;
using Int = std::int64_t;

inline constexpr double epsilon = std::numeric_limits<double>::epsilon();

// Between the magnitude and 1.42 times it, without a root.
inline double size_of(Complex z) { return std::abs(z.real()) + std::abs(z.imag()); }

// The product without the check for infinities, which keeps loops from being vectorised.
inline Complex times(Complex a, Complex b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

// A square matrix in row-major order.
class Square {
 public:
  explicit Square(Int size = 0) : size_(size), elements_(static_cast<std::size_t>(size * size)) {}
  Square(Int size, const Complex* elements) : size_(size), elements_(elements, elements + size * size) {}

  [[nodiscard]] Int size() const { return size_; }
  Complex* row(Int i) { return elements_.data() + i * size_; }
  [[nodiscard]] const Complex* row(Int i) const { return elements_.data() + i * size_; }
  Complex& operator()(Int i, Int j) { return row(i)[j]; }
  Complex operator()(Int i, Int j) const { return row(i)[j]; }

  [[nodiscard]] Square block(Int first_row, Int first_column, Int size) const;
  void set_block(Int first_row, Int first_column, const Square& block);
  [[nodiscard]] Square scaled(Complex factor) const;
  [[nodiscard]] Square plus_identity(Complex factor = 1) const;
  void add(Complex factor, const Square& other);
  // The largest sum of a row's sizes, or NaN if there is one.
  [[nodiscard]] double norm() const;
  // The largest size above the diagonal.
  [[nodiscard]] double coupling() const;

 private:
  Int size_;
  std::vector<Complex> elements_;
};

// Adds a multiple of the elements [begin, end) of one row to those of another.
void add_row(Complex* target, Complex factor, const Complex* source, Int begin, Int end);

// These take upper triangular matrices.
Square product(const Square& a, const Square& b);
Square solved(const Square& a, Square b);
Square whole_power(const Square& t, Int power);

// The unitary change of the basis vectors `first` and `first + 1` whose first column is (c, s).
struct Rotation {
  Int first;
  Complex c, s;

  [[nodiscard]] Rotation inverse() const { return {first, std::conj(c), -s}; }
  void apply_to_dense(Square& matrix) const;
  // For a matrix that is zero to the left of and below the rotation's 2 x 2 block.
  void apply_to_triangular(Square& matrix) const;
};

// A triangular matrix, and how it came from LAPACK's Schur form.
struct Form {
  // Splits the 2 x 2 blocks of a real form, so that real eigenvalues stay exactly real.
  Form(Square schur, bool is_exact);

  // Swaps the eigenvalues `k` and `k + 1`, which do not change.
  void swap(Int k);
  // What rounding may have added to an element.
  [[nodiscard]] double rounding() const;
  // The form of [[a, direction], [0, a]], whose function holds the derivative. `direction` is in LAPACK's basis.
  [[nodiscard]] Form doubled(Square direction) const;
  // A function of `t`, in LAPACK's basis.
  [[nodiscard]] Square restored(Square function) const;

  Square t;
  std::vector<Rotation> rotations;
  std::vector<char> past_cut;  // For each eigenvalue: it counts as negative, though rounding put it below the axis.
  Int zeros = 0;               // How many last rows are zero.
  double noise = 0;            // `rounding()`, unless the decomposition only permuted.
};

}  // namespace frit::linalg::host
