#pragma once

#include "ops/recording/axes.hpp"
#include "ops/recording/nan_check.hpp"
#include "random/generator.hpp"

namespace frit::random {

// What a parameter may be.
enum class Domain : std::uint8_t { Real, NotNegative, Positive, Probability, Count };

struct Parameter {
  std::string_view name;
  const Operand& value;
  Domain domain;
};

// One call of a distribution: its checked parameters, the shape, dtype and device of its draws, and its generator.
class Sampler {
 public:
  // Counts are worked out in the widest floats of the device.
  Sampler(std::string_view op, std::initializer_list<Parameter> parameters, const Options& options,
          bool counts = false);

  // Parameter `i` in the dtype that draws are worked out in.
  [[nodiscard]] const Tensor& operator[](std::size_t i) const { return parameters_[i]; }
  // Whether parameter `i` may lie in [low, high): always, unless it is a number.
  [[nodiscard]] bool may_lie_in(std::size_t i, double low, double high) const;
  [[nodiscard]] const Shape& shape() const { return shape_; }
  [[nodiscard]] const TensorOptions& wide() const { return wide_; }

  // In [0, 1). With `attempts`, there is a last axis of that size.
  [[nodiscard]] Tensor uniform(std::optional<std::int64_t> attempts = {}) const;
  [[nodiscard]] Tensor normal(std::optional<std::int64_t> attempts = {}) const;
  // The logarithm of a gamma draw, which a small concentration cannot make vanish.
  [[nodiscard]] Tensor log_gamma(const Tensor& concentration) const;

  // The draws in the wanted dtype, and marked where a parameter is outside its domain.
  [[nodiscard]] Tensor finish(const Tensor& draws) const;

 private:
  [[nodiscard]] Shape shape_with(std::optional<std::int64_t> attempts) const;

  std::string_view op_;
  UseGenerator generator_;
  ops::Blame unchecked_{ops::Blame::Role::Nobody};  // Rejected attempts may be NaN.
  Tensors parameters_;
  std::vector<std::optional<double>> numbers_;
  Tensor valid_;
  Shape shape_;
  TensorOptions wide_;
  DType dtype_;
  bool counts_;
};

// A device cannot loop until a rejection sampler accepts, so all attempts are made at once, along the last axis. There
// are so many that none is accepted less than once in 10^8 draws; `fallback` is the result then.
Tensor first_accepted(const Tensor& candidates, const Tensor& accepted, const Operand& fallback);

}  // namespace frit::random
