#include "linalg/functions/square.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace frit::linalg::host {
namespace {

void rotate(const Rotation& rotation, Square& matrix, Int first_column, Int rows) {
  const auto mix = [](Complex& x, Complex& y, Complex c, Complex s) {
    const Complex mixed = times(c, x) + times(s, y);
    y = times(std::conj(c), y) - times(std::conj(s), x);
    x = mixed;
  };
  const auto [k, c, s] = rotation;
  for (Int j = first_column; j < matrix.size(); ++j) mix(matrix(k, j), matrix(k + 1, j), std::conj(c), std::conj(s));
  for (Int i = 0; i < rows; ++i) mix(matrix(i, k), matrix(i, k + 1), c, s);
}

// Makes the 2 x 2 block at `k` triangular with these eigenvalues, by turning to the eigenvector of the upper one.
void turn(Form& form, Int k, Complex upper, Complex lower) {
  Square& t = form.t;
  const Complex x = t(k, k + 1);
  const Complex y = upper - t(k, k);
  const double length = std::hypot(std::abs(x), std::abs(y));
  if (length == 0) return;
  form.rotations.emplace_back(Rotation{k, x / length, y / length}).apply_to_triangular(t);
  t(k, k) = upper;
  t(k + 1, k) = 0;
  t(k + 1, k + 1) = lower;
}

}  // namespace

Square Square::block(Int first_row, Int first_column, Int size) const {
  Square result(size);
  for (Int i = 0; i < size; ++i) std::copy_n(row(first_row + i) + first_column, size, result.row(i));
  return result;
}

void Square::set_block(Int first_row, Int first_column, const Square& block) {
  for (Int i = 0; i < block.size(); ++i) std::copy_n(block.row(i), block.size(), row(first_row + i) + first_column);
}

Square Square::scaled(Complex factor) const {
  Square result(size_);
  result.add(factor, *this);
  return result;
}

Square Square::plus_identity(Complex factor) const {
  Square result = *this;
  for (Int i = 0; i < size_; ++i) result(i, i) += factor;
  return result;
}

void Square::add(Complex factor, const Square& other) { add_row(row(0), factor, other.row(0), 0, size_ * size_); }

double Square::norm() const {
  double largest = 0;
  for (Int i = 0; i < size_; ++i) {
    double sum = 0;
    for (Int j = 0; j < size_; ++j) sum += size_of(row(i)[j]);
    if (std::isnan(sum)) return sum;
    largest = std::max(largest, sum);
  }
  return largest;
}

double Square::coupling() const {
  double largest = 0;
  for (Int i = 0; i < size_; ++i) {
    for (Int j = i + 1; j < size_; ++j) largest = std::max(largest, size_of(row(i)[j]));
  }
  return largest;
}

void add_row(Complex* target, Complex factor, const Complex* source, Int begin, Int end) {
  if (factor == 0.0) return;
  for (Int j = begin; j < end; ++j) target[j] += times(factor, source[j]);
}

Square product(const Square& a, const Square& b) {
  const Int n = a.size();
  Square result(n);
  for (Int i = 0; i < n; ++i) {
    for (Int k = i; k < n; ++k) add_row(result.row(i), a(i, k), b.row(k), k, n);
  }
  return result;
}

Square solved(const Square& a, Square b) {
  const Int n = a.size();
  for (Int i = n - 1; i >= 0; --i) {
    for (Int k = i + 1; k < n; ++k) add_row(b.row(i), -a(i, k), b.row(k), k, n);
    const Complex inverse = 1.0 / a(i, i);
    for (Int j = i; j < n; ++j) b(i, j) = times(b(i, j), inverse);
  }
  return b;
}

Square whole_power(const Square& t, Int power) {
  Square result = Square(t.size()).plus_identity();
  Square factor = power < 0 ? solved(t, result) : t;
  for (power = std::abs(power); power > 0; power /= 2) {
    if (power % 2 == 1) result = product(result, factor);
    if (power > 1) factor = product(factor, factor);
  }
  return result;
}

void Rotation::apply_to_dense(Square& matrix) const { rotate(*this, matrix, 0, matrix.size()); }
void Rotation::apply_to_triangular(Square& matrix) const { rotate(*this, matrix, first, first + 2); }

// LAPACK leaves a block with equal elements on its diagonal, and opposite signs beside it.
Form::Form(Square schur, bool is_exact) : t(std::move(schur)), past_cut(static_cast<std::size_t>(t.size())) {
  for (Int k = 0; k + 1 < t.size(); ++k) {
    if (t(k + 1, k) == 0.0) continue;
    const Complex value(t(k, k).real(), std::sqrt(std::abs(t(k, k + 1))) * std::sqrt(std::abs(t(k + 1, k))));
    turn(*this, k, value, std::conj(value));
  }
  if (!is_exact) noise = rounding();
}

void Form::swap(Int k) {
  turn(*this, k, t(k + 1, k + 1), t(k, k));
  std::swap(past_cut[k], past_cut[k + 1]);
}

double Form::rounding() const { return (2 + std::sqrt(t.size())) * epsilon * t.norm(); }

Form Form::doubled(Square direction) const {
  const Int n = t.size();
  Form result(Square(2 * n), true);
  for (const Rotation& rotation : rotations) {
    rotation.apply_to_dense(direction);
    result.rotations.push_back(rotation);
    result.rotations.push_back({rotation.first + n, rotation.c, rotation.s});
  }
  result.t.set_block(0, n, direction);
  for (const Int first : {Int{0}, n}) {
    result.t.set_block(first, first, t);
    std::ranges::copy(past_cut, result.past_cut.begin() + first);
  }
  return result;
}

Square Form::restored(Square function) const {
  for (std::size_t i = rotations.size(); i-- > 0;) rotations[i].inverse().apply_to_triangular(function);
  return function;
}

}  // namespace frit::linalg::host
