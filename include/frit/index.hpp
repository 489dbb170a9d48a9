#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "frit/export.hpp"

namespace frit {

class Tensor;

/// Python's `start:stop:step`. `Slice{}` is a whole axis, `Slice{2, 5}` is `2:5`, `Slice{.step = -1}` reverses.
struct Slice {
  std::optional<std::int64_t> start = {};
  std::optional<std::int64_t> stop = {};
  std::int64_t step = 1;
};

/// Stands for all the axes that an index does not name.
inline constexpr struct Ellipsis {
} ellipsis;

/// Inserts an axis of size 1.
inline constexpr struct NewAxis {
} newaxis;

/// One item of an index, as in `x[{0, Slice{1, 3}, ellipsis}]`. A tensor holds positions, or is a bool mask.
class FRIT_API Index {
 public:
  using Item = std::variant<std::int64_t, Slice, Ellipsis, NewAxis, std::shared_ptr<const Tensor>>;

  template <std::integral T>
    requires(!std::same_as<T, bool>)
  Index(T position) : item_(static_cast<std::int64_t>(position)) {}
  Index(Slice slice) : item_(slice) {}
  Index(Ellipsis all) : item_(all) {}
  Index(NewAxis axis) : item_(axis) {}
  Index(const Tensor& tensor);

  [[nodiscard]] const Item& item() const { return item_; }

 private:
  Item item_;
};

/// An index: one item, or a braced list of them.
class Indices : public std::vector<Index> {
 public:
  Indices() = default;
  Indices(std::initializer_list<Index> items) : vector(items) {}
  template <std::convertible_to<Index> T>
  Indices(const T& item) : vector{Index(item)} {}
};

}  // namespace frit
