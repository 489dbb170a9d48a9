#pragma once

#include <array>
#include <atomic>
#include <concepts>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>
#include <typeinfo>
#include <utility>
#include <vector>

#include "frit/parameter.hpp"

namespace frit::nn {

using frit::Parameter;

/// A variable of a module that is saved and moved with it, but not trained.
struct Buffer : Parameter {
  Buffer() = default;
  explicit Buffer(const Tensor& value) : Parameter(value, false) {}
};

class Module;

/// Is shown a module's members, by `Module::visit_members`.
class FRIT_API MemberVisitor {
 public:
  MemberVisitor() = default;
  MemberVisitor(const MemberVisitor&) = delete;
  MemberVisitor& operator=(const MemberVisitor&) = delete;
  virtual ~MemberVisitor() = default;

  virtual void visit(std::string_view name, Parameter& parameter) = 0;
  virtual void visit(std::string_view name, Buffer& buffer) = 0;
  virtual void visit(std::string_view name, Module& child) = 0;

  /// Visits `members`, whose names are in the comma-separated list `names`.
  template <class... Members>
  void visit_all([[maybe_unused]] std::string_view names, Members&... members) {
    (visit(next_name(names), members), ...);
  }

 private:
  static std::string_view next_name(std::string_view& names);
};

}  // namespace frit::nn

namespace frit::detail {

struct ModuleAccess;

// Another language's binding of a layer. It may set what the layer keeps to itself.
template <class Layer>
struct Binding;

// A reference to an object of any type.
class AnyReference {
 public:
  template <class T>
  explicit AnyReference(T* object) : type_(&typeid(T)), object_(const_cast<std::remove_const_t<T>*>(object)) {}

  // Null if it has another type.
  template <class T>
  [[nodiscard]] T* as() const {
    return *type_ == typeid(T) ? static_cast<T*>(object_) : nullptr;
  }

 private:
  const std::type_info* type_;
  void* object_;
};

// Answers a module's calls in its place. `result` is an empty `std::optional` of the type that `forward` returns.
using Delegate = std::function<void(std::span<const AnyReference> arguments, AnyReference result)>;

// Whether both are one value with one gradient.
FRIT_API bool is_same_value(const Tensor& a, const Tensor& b);

// Where an object lies in memory.
struct Extent {
  void* start = nullptr;
  std::size_t bytes = 0;
};

// A part of every module, by which modules are found inside others.
class FRIT_API ModuleMark {
 public:
  ModuleMark() noexcept;
  ModuleMark(ModuleMark&& other) noexcept;
  ModuleMark& operator=(ModuleMark&&) noexcept { return *this; }
  ~ModuleMark();

  std::atomic<bool> was_listed{false};  // It has been met in a walk over a module's members.
};

// While it lives, this thread is in a call of `module`.
class FRIT_API CallScope {
 public:
  explicit CallScope(nn::Module& module);
  CallScope(const CallScope&) = delete;
  CallScope& operator=(const CallScope&) = delete;
  ~CallScope();

 private:
  nn::Module* caller_;
};

// While it lives, this thread may copy modules. `finish` gives a copy variables of its own.
class FRIT_API CloneScope {
 public:
  CloneScope();
  CloneScope(const CloneScope&) = delete;
  CloneScope& operator=(const CloneScope&) = delete;
  ~CloneScope();

  static void finish(nn::Module& copy);
};

// The tensor that stands for a result of `forward`, if there is one.
template <class Result>
Tensor* main_output(Result& result) {
  if constexpr (std::is_same_v<Result, Tensor>) {
    return &result;
  } else if constexpr (std::is_same_v<Result, Tensors>) {
    return result.empty() ? nullptr : result.data();
  } else if constexpr (requires {
                         { (result.output) } -> std::same_as<Tensor&>;
                       }) {
    return &result.output;
  } else if constexpr (requires {
                         { (result.h) } -> std::same_as<Tensor&>;
                       }) {
    return &result.h;
  } else if constexpr (requires {
                         requires std::tuple_size<Result>::value > 0;
                         { get<0>(result) } -> std::same_as<Tensor&>;
                       }) {
    return &get<0>(result);
  } else {
    return nullptr;
  }
}

template <class Dependent, class M>
M clone_module(const M& original) {
  static_assert(std::constructible_from<M, M&>, "clone() needs members that can be copied");
  const CloneScope scope;
  M copy(const_cast<M&>(original));
  CloneScope::finish(copy);
  return copy;
}

}  // namespace frit::detail

namespace frit::nn {

/// The base of models and layers. Derive from it, list the members in `FRIT_MEMBERS`, and write `forward`. A module can
/// be moved and cloned, but not copied. A member with parameters or buffers that the list leaves out is an error.
class FRIT_API Module : detail::ModuleMark {
 public:
  /// May replace the inputs.
  using ForwardPreHook = std::function<void(Module& module, std::vector<Tensor>& inputs)>;
  /// May replace the output.
  using ForwardHook = std::function<void(Module& module, const std::vector<Tensor>& inputs, Tensor& output)>;

  Module() = default;
  Module(Module&&) noexcept = default;
  Module& operator=(Module&&) noexcept = default;
  Module& operator=(const Module&) = delete;
  // Only `clone` may use this; anything else raises. It takes no const module, so no derived type counts as copyable.
  Module(Module& original);
  virtual ~Module() = default;

  /// The parameters of this module and all below it, each once.
  [[nodiscard]] std::vector<Parameter> parameters() const;
  /// The same, with names such as "conv.weight".
  [[nodiscard]] NamedParameters named_parameters() const;
  /// The buffers of this module and all below it, each once.
  [[nodiscard]] NamedParameters named_buffers() const;
  /// The values of all parameters and buffers, from one moment.
  [[nodiscard]] StateDict state_dict() const;
  /// Assigns parameters and buffers, and keeps their variables. A mismatch changes nothing.
  UnmatchedKeys load_state_dict(const StateDict& state, const LoadOptions& options = {});

  /// Moves parameters, gradients and buffers.
  void to(Device device);
  /// Converts the floating-point parameters, gradients and buffers.
  void to(DType dtype);
  /// Sets the mode of this module and all below it.
  void train(bool on = true);
  void eval() { train(false); }
  [[nodiscard]] bool training() const { return training_; }
  /// Clears every parameter's gradient.
  void zero_grad();
  /// Freezes or thaws every parameter. A frozen one loses its gradient, and costs no work in a backward pass.
  void set_requires_grad(bool on);
  /// Calls `function` on every module below this one, children first, and then on this one.
  void apply(const std::function<void(Module&)>& function);

  /// Runs `hook` before each call with the tensor arguments. Returns a number for `remove_hook`.
  int register_forward_pre_hook(ForwardPreHook hook);
  /// Runs `hook` after each call. Of several results it sees a struct's `output` or `h`, or the first of a tuple or
  /// vector; otherwise an undefined tensor.
  int register_forward_hook(ForwardHook hook);
  void remove_hook(int id);

  /// Shows `visitor` the parameters, buffers and children. `FRIT_MEMBERS` writes this.
  virtual void visit_members(MemberVisitor& /*visitor*/) {}
  /// `FRIT_MEMBERS` writes this too.
  virtual detail::Extent frit_extent() { return {}; }

 protected:
  /// Calls `forward` with `args`, and the hooks around it.
  template <class Forward, class... Args>
  auto call_with_hooks(Forward forward, Args&&... args) {
    using Result = decltype(forward(std::forward<Args>(args)...));
    if constexpr (std::is_move_constructible_v<Result> && (std::is_object_v<std::remove_reference_t<Args>> && ...)) {
      if (delegate_) {
        std::optional<Result> result;
        delegate_(std::array<detail::AnyReference, sizeof...(Args)>{detail::AnyReference(std::addressof(args))...},
                  detail::AnyReference(&result));
        return std::move(result).value();  // NOLINT(bugprone-unchecked-optional-access): the delegate fills it.
      }
    }
    const detail::CallScope call(*this);
    const std::shared_ptr<void> scope = enter_call_ ? enter_call_() : nullptr;
    if (pre_hooks_.empty() && hooks_.empty()) return forward(std::forward<Args>(args)...);
    std::vector<Tensor> inputs;
    const auto collect = [&]<class Arg>(Arg& arg) {
      if constexpr (is_tensor<Arg>) inputs.push_back(arg);
    };
    (collect(args), ...);
    run_pre_hooks(inputs);
    return call_and_finish(forward, inputs, std::index_sequence_for<Args...>(), std::forward<Args>(args)...);
  }

 private:
  friend struct detail::ModuleAccess;
  friend struct detail::Binding<Module>;

  template <class T>
  static constexpr bool is_tensor = std::is_same_v<std::remove_cvref_t<T>, Tensor>;

  template <class Forward, std::size_t... positions, class... Args>
  auto call_and_finish(Forward& forward, std::vector<Tensor>& inputs, std::index_sequence<positions...>,
                       Args&&... args) {
    [[maybe_unused]] const auto pick = [&]<class Arg>([[maybe_unused]] std::size_t position,
                                                      Arg&& arg) -> decltype(auto) {
      if constexpr (is_tensor<Arg>) {
        return inputs[(0 + ... + std::size_t{is_tensor<Args> && positions < position})];
      } else {
        return std::forward<Arg>(arg);
      }
    };
    using Result = decltype(forward(std::forward<Args>(args)...));
    Tensor none;
    if constexpr (std::is_void_v<Result>) {
      forward(pick(positions, std::forward<Args>(args))...);
      run_hooks(inputs, none);
    } else {
      auto result = forward(pick(positions, std::forward<Args>(args))...);
      Tensor* const output = detail::main_output(result);
      run_hooks(inputs, output != nullptr ? *output : none);
      return result;
    }
  }

  void run_pre_hooks(std::vector<Tensor>& inputs);
  void run_hooks(const std::vector<Tensor>& inputs, Tensor& output);

  std::map<int, ForwardPreHook> pre_hooks_;
  std::map<int, ForwardHook> hooks_;
  std::function<std::shared_ptr<void>()> enter_call_;  // Its result lives until the call has returned or raised.
  detail::Delegate delegate_;  // Set while a binding runs the module that this one is a child of.
  int next_hook_ = 0;
  bool training_ = true;
};

}  // namespace frit::nn

/// Gives a module `operator()`, which runs the hooks around `forward`, and `clone()`, a deep copy.
#define FRIT_CALLABLE                                                                               \
  template <class... FritArgs>                                                                      \
  auto operator()(FritArgs&&... frit_args) {                                                        \
    return this->call_with_hooks(                                                                   \
        [this](auto&&... given) { return this->forward(std::forward<decltype(given)>(given)...); }, \
        std::forward<FritArgs>(frit_args)...);                                                      \
  }                                                                                                 \
  ::frit::detail::Extent frit_extent() override { return {this, sizeof(*this)}; }                   \
  template <class FritDependent = void>                                                             \
  [[nodiscard]] auto clone() const {                                                                \
    return ::frit::detail::clone_module<FritDependent>(*this);                                      \
  }

/// Lists a module's parameters, buffers and children, inherited ones too, and includes `FRIT_CALLABLE`.
#define FRIT_MEMBERS(...)                                                \
  void visit_members(::frit::nn::MemberVisitor& frit_visitor) override { \
    frit_visitor.visit_all(#__VA_ARGS__ __VA_OPT__(, ) __VA_ARGS__);     \
  }                                                                      \
  FRIT_CALLABLE
