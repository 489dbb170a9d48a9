#pragma once

#include "ops/recording/record.hpp"

namespace frit::ops {

// Remembers a call's operands, to tell whether it is the one that makes a NaN.
class NanCheck {
 public:
  explicit NanCheck(const graph::Node& call);
  void raise_if_new(const Tensor& result) const;
  // For a function whose steps went unchecked. It does nothing unless NaN is hunted.
  static void raise_if_new(std::string_view op, TensorList inputs, const Tensor& result);

 private:
  NanCheck(std::string_view op, TensorList inputs) : op_(op), inputs_(inputs.begin(), inputs.end()) {}

  std::string_view op_;
  Tensors inputs_;
  bool has_nan_scalar_ = false;
};

// While one lives, a NaN is not blamed on the operation that yields it.
class Blame {
 public:
  enum class Role : std::uint8_t {
    Gradient,  // Of `op`.
    Nobody,    // For functions that compute NaN on purpose, and then discard it.
  };

  explicit Blame(Role role, std::string_view op = {});
  Blame(const Blame&) = delete;
  Blame& operator=(const Blame&) = delete;
  ~Blame();

 private:
  friend class NanCheck;

  Role role_;
  std::string_view op_;
  const Blame* outer_;
};

}  // namespace frit::ops
