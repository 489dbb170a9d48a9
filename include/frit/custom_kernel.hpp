#pragma once

#include <span>
#include <string>

#include "frit/autograd.hpp"

namespace frit {

/// The dense, row-major host memory that a kernel's C++ function works on.
class FRIT_API KernelArguments {
 public:
  KernelArguments() = default;
  KernelArguments(const KernelArguments&) = delete;
  KernelArguments& operator=(const KernelArguments&) = delete;
  virtual ~KernelArguments() = default;

  /// The elements of an input, whose dtype must be that of `T`. A float of 8 or 16 bits is read as unsigned integers.
  template <Element T>
  [[nodiscard]] std::span<const T> input(std::string_view name) const {
    const std::span<std::byte> found = bytes(name, dtype_of<T>(), false);
    return {reinterpret_cast<const T*>(found.data()), found.size() / sizeof(T)};
  }
  /// The elements of an output, which start out with any values.
  template <Element T>
  [[nodiscard]] std::span<T> output(std::string_view name) const {
    const std::span<std::byte> found = bytes(name, dtype_of<T>(), true);
    return {reinterpret_cast<T*>(found.data()), found.size() / sizeof(T)};
  }
  [[nodiscard]] virtual const Shape& shape(std::string_view name) const = 0;
  [[nodiscard]] virtual DType dtype(std::string_view name) const = 0;
  [[nodiscard]] virtual Scalar scalar(std::string_view name) const = 0;

 private:
  [[nodiscard]] virtual std::span<std::byte> bytes(std::string_view name, DType as, bool written) const = 0;
};

/// A kernel for one or more kinds of device. The GPU sources are statements that each thread runs. They see `index`,
/// `group` and `thread`; for an input `x`, `x(i)` and `x_size`; for an output `y`, `set_y(i, value)` and `y_size`; and
/// each scalar by its name.
struct KernelDefinition {
  std::string name;
  std::vector<std::string> inputs;   ///< At most 16.
  std::vector<std::string> outputs;  ///< At most 8.
  std::vector<std::string> scalars = {};
  std::string wgsl = {};         ///< For Vulkan and WebGPU.
  std::string wgsl_header = {};  ///< Declarations, such as functions and workgroup memory.
  std::string cuda = {};
  std::string cuda_header = {};
  /// Runs inside a plan, so it must not use tensors. What it throws is raised at the next read.
  std::function<void(const KernelArguments&)> cpu = {};
  /// Without it, a backward pass through the kernel raises.
  std::function<Tensors(const GradientCall&, const std::vector<Scalar>& scalars)> gradient = {};
};

struct KernelOutput {
  Shape shape;
  DType dtype = float32;
};

struct KernelOptions {
  std::vector<KernelOutput> outputs = {};    ///< By default, each is like the first input.
  std::vector<Scalar> scalars = {};          ///< On a GPU they are float32 or int32. Changing them compiles nothing.
  std::optional<std::int64_t> threads = {};  ///< By default one for each element of the first output.
  int group_size = 256;                      ///< With barriers, it must divide `threads`.
};

/// A user's own kernel, which is placed in plans like any operation. Its definition lives as long as the program.
class FRIT_API CustomKernel {
 public:
  explicit CustomKernel(KernelDefinition definition);

  /// Records the kernel. The first call for a GPU and a set of dtypes runs it, so that a compile error is raised here.
  Tensors operator()(const Tensors& inputs, const KernelOptions& options = {}) const;

 private:
  struct Definition;
  Definition* definition_;
};

}  // namespace frit
