#pragma once

#include <concepts>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>

#include "frit/alias.hpp"
#include "frit/error.hpp"
#include "frit/nn/module.hpp"

namespace frit::detail {

// A function from one tensor to one, as a function of lists.
FRIT_API std::function<Tensors(const Tensors&)> of_tensors(std::function<Tensor(const Tensor&)> function);

}  // namespace frit::detail

namespace frit {

/// A compiled function did something that cannot be recorded, such as reading a value. No tensor was changed, and no
/// random number was drawn, so the function can be called uncompiled instead.
struct FRIT_API CompileError : Error {
  using Error::Error;
};

/// A function that runs once for each set of shapes, dtypes and devices. Later calls replay what it recorded, on their
/// own arguments, the parameters' present values and new random numbers. Copies share the recordings.
class FRIT_API CompiledFunction {
 public:
  /// `function` is recorded anew when `module`, if there is one, has another mode or other parameters.
  explicit CompiledFunction(std::function<Tensors(const Tensors&)> function, nn::Module* module = nullptr);

  /// Raises `CompileError` if the function cannot be recorded.
  Tensors operator()(const Tensors& inputs) const;
  /// For a function from one tensor to one.
  Tensor operator()(const Tensor& input) const;

 private:
  struct State;

  std::shared_ptr<State> state_;
};

/// `function`, without the host's cost for each operation. It is from `Tensors` to `Tensors`, or from one tensor to
/// one, as a module may be. A module, and what the function refers to, must live until the last backward pass.
template <class Function>
CompiledFunction compile(Function&& function) {
  if constexpr (std::derived_from<std::remove_cvref_t<Function>, nn::Module>) {
    static_assert(std::is_lvalue_reference_v<Function>, "the module must outlive the compiled function");
    return CompiledFunction(detail::of_tensors(std::ref(function)), &function);
  } else if constexpr (std::is_invocable_r_v<Tensor, Function, const Tensor&>) {
    return CompiledFunction(detail::of_tensors(std::forward<Function>(function)));
  } else {
    return CompiledFunction(std::forward<Function>(function));
  }
}

}  // namespace frit

namespace frit::detail {

// One run of a function on placeholders, which can be replayed. It is for front ends that keep their own cache.
class FRIT_API Recording {
 public:
  using Function = std::function<Tensors(const Tensors&)>;
  // Calls its argument, which records a backward pass.
  using Around = std::function<void(const std::function<void()>&)>;

  // False where a compiled function has to run uncompiled: in another one, in a checkpoint, an export or a debug mode.
  static bool is_possible();
  // What a recording depends on, of these arguments and of this thread's settings.
  static std::string signature(const Tensors& arguments);
  // While this thread records: a variable for `value` if that is older than the recording, which then reads it anew.
  static std::optional<Alias> variable_for(const Tensor& value);
  // Fails this thread's recording, if it has one. `what` continues "the function".
  static void refuse(const std::string& what);

  Recording(const Function& function, const Tensors& arguments, Around around_backward = {});

  // The results for arguments of the same signature. Nothing, and no effect, if a variable no longer fits.
  // `uncompiled` runs in a backward pass that cannot be replayed.
  [[nodiscard]] std::optional<Tensors> replay(const Tensors& arguments,
                                              const std::shared_ptr<const Function>& uncompiled) const;
  // Whether two of the arguments and variables may share memory while one is written. A replay would keep them apart.
  [[nodiscard]] bool has_shared_write(const Tensors& arguments, const std::vector<std::size_t>& written) const;
  [[nodiscard]] bool writes_variables() const;
  [[nodiscard]] bool calls_modules() const;

 private:
  struct State;

  std::shared_ptr<State> state_;
};

}  // namespace frit::detail
