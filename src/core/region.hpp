#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "frit/export.hpp"
#include "frit/shape.hpp"

namespace frit {

struct Span {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  [[nodiscard]] std::int64_t size() const { return end - begin; }
  friend bool operator==(const Span&, const Span&) = default;
};

// One of `parts` nearly equal pieces of `total` items. The first pieces are the longer ones.
constexpr Span even_share(std::int64_t total, std::int64_t part, std::int64_t parts) {
  const auto start = [&](std::int64_t i) { return i * (total / parts) + (i < total % parts ? i : total % parts); };
  return {start(part), start(part + 1)};
}

// The elements of a tensor that one process holds: some slices along an axis, and of those a range in row-major
// order.
struct FRIT_API Region {
  Shape whole;
  std::int64_t axis = 0;
  std::vector<Span> slices = {};  // Ascending. Without any, the whole axis.
  std::optional<Span> flat = {};

  [[nodiscard]] bool is_whole() const { return slices.empty() && !flat; }
  // Whether it lies within `whole`.
  [[nodiscard]] bool is_valid() const;
  // Of the tensor that holds its elements.
  [[nodiscard]] Shape shape() const;
};

// Whether no element lies in two of these regions of one tensor.
bool are_disjoint(const std::vector<Region>& regions);

// Copies the elements that two regions of one tensor share.
void copy_overlap(std::byte* target, const Region& to, const std::byte* source, const Region& from,
                  std::int64_t item_bytes);

}  // namespace frit
