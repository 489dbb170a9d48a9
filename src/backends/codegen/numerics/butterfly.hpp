#pragma once

#include <functional>
#include <string>
#include <vector>

#include "frit/dtype.hpp"

namespace frit::codegen {

// Writes straight-line WGSL on complex numbers. Values are named by the expressions that the methods return.
class ButterflyWriter {
 public:
  using Terms = std::vector<std::string>;

  explicit ButterflyWriter(DType dtype) : dtype_(dtype) {}

  std::string let(const std::string& expression);
  void statement(const std::string& code) { code_ += "  " + code + "\n"; }
  // The forward transform of a few terms, whose number is a prime or a power of two.
  Terms transform(const Terms& terms);
  // Multiplies term k by `root(k)`, which must be the k-th power of `root(1)`.
  void turn(Terms& terms, const std::function<std::string(std::size_t)>& root);

  [[nodiscard]] const std::string& code() const { return code_; }

 private:
  Terms transform_odd(const Terms& terms);
  [[nodiscard]] std::string cosine(std::size_t k, std::size_t n) const;
  [[nodiscard]] std::string sine(std::size_t k, std::size_t n) const;

  DType dtype_;
  std::string code_;
  int names_ = 0;
};

}  // namespace frit::codegen
