#pragma once

#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "frit/tensor.hpp"

namespace frit {

namespace detail {
struct VariableAccess;
}

/// A shared variable that holds a tensor: copies of it share value and gradient, and any thread may use it. It converts
/// to the value that it has at that moment.
class FRIT_API Parameter {
 public:
  /// An undefined parameter, such as a missing bias.
  Parameter() noexcept;
  explicit Parameter(const Tensor& value, bool requires_grad = true);
  Parameter(const Parameter& other) : variable_(other.variable_) {}
  Parameter(Parameter&& other) noexcept;
  Parameter& operator=(Parameter other) noexcept {
    variable_.swap(other.variable_);
    return *this;
  }
  ~Parameter();

  [[nodiscard]] bool defined() const { return variable_ != nullptr; }
  [[nodiscard]] Tensor value() const;
  operator Tensor() const { return {value(), Tensor::OfVariable()}; }

  [[nodiscard]] Shape shape() const { return value().shape(); }
  [[nodiscard]] DType dtype() const { return value().dtype(); }
  [[nodiscard]] Device device() const { return value().device(); }
  [[nodiscard]] bool requires_grad() const { return value().requires_grad(); }
  /// Freezes or thaws it. While it is frozen it shows no gradient and gets none; its hooks and graphs stay.
  void set_requires_grad(bool on) const;
  [[nodiscard]] Tensor grad() const { return value().grad(); }
  void set_grad(const Tensor& gradient) const;

  /// Replaces the value by one of the same shape, which is converted to the variable's dtype and device. No gradient
  /// flows through this.
  void assign(const Tensor& replacement) const;
  /// Moves the value and the gradient. The variable stays the same.
  void move_to(Device device) const;
  void move_to(DType dtype) const;

  // Like any write to a leaf, these need `no_grad`.
  Parameter& set(const Indices& indices, const Operand& replacement);
  Parameter& operator+=(const Operand& other);
  Parameter& operator-=(const Operand& other);
  Parameter& operator*=(const Operand& other);
  Parameter& operator/=(const Operand& other);

  /// Whether both are the same variable.
  [[nodiscard]] bool is(const Parameter& other) const { return variable_ == other.variable_; }

 private:
  friend struct detail::VariableAccess;

  explicit Parameter(std::shared_ptr<Tensor> variable, std::nullptr_t) : variable_(std::move(variable)) {}

  std::shared_ptr<Tensor> variable_;
  bool is_tracked_ = false;  // It is no copy, so it may be a module's own member.
};

using NamedParameters = std::vector<std::pair<std::string, Parameter>>;

/// Tensors by name, as they are saved and loaded.
using StateDict = std::map<std::string, Tensor>;

/// The variables' values, all from one moment even while another thread steps an optimizer.
FRIT_API StateDict state_dict(const NamedParameters& cells);

struct LoadOptions {
  bool strict = true;  ///< Missing and unexpected keys are errors.
};

struct UnmatchedKeys {
  std::vector<std::string> missing;
  std::vector<std::string> unexpected;
};

/// Assigns the variables from `state`. A mismatch raises an error that lists every bad key, and changes nothing.
FRIT_API UnmatchedKeys load_state_dict(const NamedParameters& cells, const StateDict& state,
                                       const LoadOptions& options = {});

}  // namespace frit
