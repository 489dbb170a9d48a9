#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "frit/parameter.hpp"

namespace frit::detail {

// A tensor with NumPy's and PyTorch's semantics, for front ends: a view shares writes with its base, in both
// directions. The base is a variable that holds a value. A view is a layout over that value, and a write to it gives
// the variable a new one. Copies of an alias are the same alias.
class FRIT_API Alias {
 public:
  using Views = std::function<Tensors(const Tensor&)>;

  // A new base.
  explicit Alias(const Tensor& value);
  // The variable itself, whose dtype and device it follows. Only a buffer may be given a value that is on the tape.
  Alias(const Parameter& variable, bool is_buffer);
  // A base that raises `reason` for every write, or only while `owner` lives if that is defined.
  static Alias read_only(const Tensor& value, const std::string& reason, const Parameter& owner = {});
  // A view of the gradient that a leaf has now, until that is cleared or replaced.
  static std::optional<Alias> gradient_of(const Tensor& leaf);

  [[nodiscard]] Tensor read() const;

  [[nodiscard]] Alias index(const Indices& indices) const;
  // The results of `views`, which may only change the layout of its argument.
  [[nodiscard]] std::vector<Alias> views(const Views& views) const;
  [[nodiscard]] Alias view(const std::function<Tensor(const Tensor&)>& view) const;
  // For the result of reshaping `read()`. Where strides cannot express that it is a copy, which raises for a write if
  // the caller expects a view.
  [[nodiscard]] Alias reshaped(const Tensor& result, bool expects_view = false) const;
  [[nodiscard]] bool can_view(const Shape& shape) const;
  [[nodiscard]] Alias real() const;
  [[nodiscard]] Alias imag() const;
  [[nodiscard]] Alias detach() const;
  // Whether its elements follow each other in the base.
  [[nodiscard]] bool is_contiguous() const;
  // Whether `other` is the view at `indices`, with its gradient.
  [[nodiscard]] bool has_at(const Indices& indices, const Alias& other) const;

  // Takes a value that one of `Tensor`'s writes has made from `read()`.
  void write(const Tensor& value) const;
  void set(const Indices& indices, const Operand& value) const;
  void set_requires_grad(bool on) const;

  // These bind a name to the memory of `source`, as an assignment does in PyTorch: earlier views keep the old values.
  void set_data(const Alias& source) const;
  static void set_gradient(const Tensor& leaf, const Alias& source);
  void clear_gradient() const;
  // A buffer with the gradient of `source`. It goes back to the value of `before` if its own does not fit in memory.
  static Alias buffer(const Alias& source, const Alias* before);
  // A new variable that shares its memory.
  [[nodiscard]] Parameter parameter(bool requires_grad) const;
  // The variable of a parameter or a buffer.
  [[nodiscard]] Parameter variable() const;
  // A variable that is only to be read, and whose value keeps its place on the tape. It lets a computed tensor, such as
  // a pruned weight, stand in for a layer's parameter.
  static Parameter stand_in(const Tensor& value);

  // The place on the tape that it has now, or had when it was frozen, without a value.
  [[nodiscard]] Tensor place_on_tape() const;
  [[nodiscard]] bool is_at(const Tensor& place) const;
  // Whether a graph or another alias holds `place`, which came from `place_on_tape`.
  [[nodiscard]] bool shares(const Tensor& place) const;

 private:
  struct State;

  explicit Alias(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

// A value for a new base. It keeps no larger tensor alive, and is no second name for a leaf.
FRIT_API Tensor clone(const Tensor& x);

// For an optimizer that is written with plain writes: computes the gradients, and raises what reading them would.
FRIT_API void check_gradients(const std::vector<Parameter>& leaves);

}  // namespace frit::detail
