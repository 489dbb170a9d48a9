#pragma once

#include "sparse/pattern.hpp"

namespace frit::sparse {

// Evaluates a vector of integers, and raises unless they lie in [0, limit). `what` names it in messages.
Positions read_indices(std::string_view op, std::string_view what, const Tensor& indices, std::int64_t limit);

// Raises unless it is the shape of a matrix that can be addressed.
void check_matrix_shape(std::string_view op, const Shape& shape, std::int64_t entries);

// A vector of `count` values as floats.
Tensor checked_values(std::string_view op, const Tensor& values, std::int64_t count);

// The pattern of entries that come in any order, and the way of their values into it.
class Assembly {
 public:
  enum class Duplicates : std::uint8_t { Summed, Kept };

  Assembly(const Positions& rows, const Positions& columns, const Shape& shape,
           Duplicates duplicates = Duplicates::Summed);

  [[nodiscard]] const PatternRef& pattern() const { return pattern_; }
  [[nodiscard]] Tensor arrange(const Tensor& values) const;

 private:
  PatternRef pattern_;
  std::optional<IndexList> order_;  // If the values have to be reordered.
  PatternRef sums_;                 // If some have to be summed: its row k lists those of entry k.
};

}  // namespace frit::sparse
