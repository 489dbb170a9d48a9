#pragma once

#include <cstdint>
#include <iosfwd>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "frit/detail/ref.hpp"
#include "frit/device.hpp"
#include "frit/dtype.hpp"
#include "frit/index.hpp"
#include "frit/scalar.hpp"
#include "frit/shape.hpp"

namespace frit {

namespace graph {
struct Node;
}
namespace autograd {
struct TapeNode;
}
namespace detail {
struct TensorAccess;
}

class Operand;
class Parameter;

struct TensorOptions {
  std::optional<DType> dtype = {};    ///< By default that of the data, or float32.
  std::optional<Device> device = {};  ///< By default `default_device()`.
  bool requires_grad = false;
};

struct BackwardOptions {
  bool retain_graph = false;  ///< Keeps the saved values, so that `backward` can run again.
  /// Makes the gradients differentiable, and retains the graph. A leaf and its gradient then keep each other alive
  /// until the gradient is cleared, so prefer `grad`.
  bool create_graph = false;
};

namespace detail {

// A flag that no copy inherits, and that an assignment clears.
struct OwnFlag {
  OwnFlag() = default;
  OwnFlag(const OwnFlag&) noexcept {}
  OwnFlag& operator=(const OwnFlag&) noexcept {  // NOLINT(bugprone-unhandled-self-assignment)
    is_set = false;
    return *this;
  }
  ~OwnFlag() = default;

  bool is_set = false;
};

}  // namespace detail

/// An array with run-time dtype, shape and device. It is a value: copies are cheap, and a write changes only the handle
/// that it is applied to. Operations are recorded, and run when a result is read.
class FRIT_API Tensor {
 public:
  /// An undefined tensor, which stands for "none".
  Tensor() = default;
  Tensor(const Tensor&) = default;
  Tensor(Tensor&&) noexcept = default;
  // Not on temporaries: `x[0] = y` would be lost, so it does not compile. Write `x.set(0, y)`.
  Tensor& operator=(const Tensor&) & = default;
  Tensor& operator=(Tensor&&) & noexcept = default;
  ~Tensor() = default;

  [[nodiscard]] bool defined() const { return static_cast<bool>(node_); }
  [[nodiscard]] const Shape& shape() const;
  [[nodiscard]] DType dtype() const;
  [[nodiscard]] Device device() const;
  [[nodiscard]] std::int64_t ndim() const;
  [[nodiscard]] std::int64_t numel() const;
  /// The size along `axis`, which may count from the end.
  [[nodiscard]] std::int64_t size(std::int64_t axis) const;

  /// Whether both handles hold the very same value, not just equal ones.
  [[nodiscard]] bool is(const Tensor& other) const { return node_ == other.node_; }

  /// The tensor in another dtype.
  [[nodiscard]] Tensor to(DType dtype) const;
  /// The tensor on another device. This evaluates it.
  [[nodiscard]] Tensor to(Device device) const;

  /// The indexed elements, by NumPy's rules. Without tensors in the index, it is a view that copies nothing.
  Tensor operator[](const Indices& indices) const;
  /// Replaces the indexed elements by `value`, which broadcasts. Of repeated positions, the last one wins.
  Tensor& set(const Indices& indices, const Operand& value) &;
  Tensor& operator+=(const Operand& other) &;
  Tensor& operator-=(const Operand& other) &;
  Tensor& operator*=(const Operand& other) &;
  Tensor& operator/=(const Operand& other) &;

  /// The only element, converted to `T`.
  template <Element T>
  [[nodiscard]] T item() const {
    T value{};
    read(&value, 1, dtype_of<T>(), "item");
    return value;
  }
  /// The elements in row-major order, converted to `T`.
  template <Element T>
  [[nodiscard]] std::vector<T> to_vector() const {
    if constexpr (std::is_same_v<T, bool>) {
      const std::vector<std::uint8_t> bytes = to(bool_).to_vector<std::uint8_t>();
      return {bytes.begin(), bytes.end()};
    } else {
      std::vector<T> values(static_cast<std::size_t>(numel()));
      copy_to(std::span<T>(values));
      return values;
    }
  }
  /// Copies the elements in row-major order to `target`, which must have as many.
  template <Element T, std::size_t extent>
  void copy_to(std::span<T, extent> target) const {
    read(target.data(), static_cast<std::int64_t>(target.size()), dtype_of<T>(), "copy_to");
  }
  /// The elements in row-major order in host memory, which never changes and lives as long as the pointer. A dense CPU
  /// tensor is not copied.
  [[nodiscard]] std::shared_ptr<const void> host_data() const;

  [[nodiscard]] bool requires_grad() const { return static_cast<bool>(tape_); }
  /// Whether it was not computed from a tensor that requires a gradient.
  [[nodiscard]] bool is_leaf() const;
  /// Makes a leaf collect a gradient, or stop doing so.
  Tensor& set_requires_grad(bool on = true) &;
  /// The same values, outside the autograd graph.
  [[nodiscard]] Tensor detach() const;
  /// The gradient that a leaf has collected; undefined if there is none.
  [[nodiscard]] Tensor grad() const;
  /// Replaces a leaf's gradient. An undefined tensor clears it.
  void set_grad(const Tensor& gradient) const;
  /// Adds this tensor's gradient to every leaf that it depends on. `seed` may be left out if there is one element.
  void backward(const Tensor& seed = {}, const BackwardOptions& options = {}) const;

 private:
  friend struct detail::TensorAccess;
  friend class Parameter;

  struct OfVariable {};
  Tensor(Tensor value, OfVariable) : Tensor(std::move(value)) { stands_for_variable_.is_set = true; }

  void read(void* target, std::int64_t count, DType as, const char* op) const;

  detail::Ref<graph::Node> node_;
  detail::Ref<autograd::TapeNode> tape_;
  // This very handle was converted from a parameter, as in `for (Tensor p : m.parameters())`, so a write raises.
  detail::OwnFlag stands_for_variable_;
};

using Tensors = std::vector<Tensor>;

struct ValuesAndIndices {
  Tensor values;
  Tensor indices;
};

/// An argument that is a tensor or a plain number. It may refer to the tensor, so do not keep it.
class Operand {
 public:
  Operand(const Tensor& tensor) : borrowed_(&tensor) {}
  Operand(Scalar number) : number_(number), is_number_(true) {}
  template <Number T>
  Operand(T number) : Operand(Scalar(number)) {}
  template <class T>
    requires requires(const T& cell) { cell.operator Tensor(); }
  Operand(const T& cell) : owned_(cell.operator Tensor()) {}

  [[nodiscard]] bool is_number() const { return is_number_; }
  [[nodiscard]] Scalar number() const { return number_; }
  /// Undefined for a number.
  [[nodiscard]] const Tensor& tensor() const { return borrowed_ != nullptr ? *borrowed_ : owned_; }

 private:
  const Tensor* borrowed_ = nullptr;
  Tensor owned_;
  Scalar number_;
  bool is_number_ = false;
};

/// The tensor as text. Large ones show only their edges.
FRIT_API std::string to_string(const Tensor& tensor);

/// Writes `to_string(tensor)`.
FRIT_API std::ostream& operator<<(std::ostream& stream, const Tensor& tensor);

}  // namespace frit
