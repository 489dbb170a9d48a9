#pragma once

#include <array>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "frit/dlpack.hpp"
#include "frit/tensor.hpp"

// For a front end that has tensors and automatic differentiation of its own, as PyTorch does.
namespace frit::detail {

// The elements of a storage that one of the front end's tensors shows.
struct Strided {
  Shape shape;
  Shape strides;
  std::int64_t offset = 0;
  DType dtype = float32;

  friend bool operator==(const Strided&, const Strided&) = default;
};

// Flat memory that many tensors show, each with its own strides and dtype. It is a variable, as the base of Python's
// views is. Its strides are only nominal: the planner still chooses how values lie in memory.
class FRIT_API Storage {
 public:
  // It reads as zeros until it is written.
  Storage(std::int64_t bytes, Device device) : bytes_(bytes), device_(device) {}

  [[nodiscard]] Tensor read(const Strided& view);
  // `value` has the view's shape and dtype.
  void write(const Strided& view, const Tensor& value);
  void grow(std::int64_t bytes);

  [[nodiscard]] std::int64_t bytes() const { return bytes_; }
  [[nodiscard]] Device device() const { return device_; }

 private:
  [[nodiscard]] Tensor whole_as(DType dtype);
  void replace(Tensor whole);

  std::shared_ptr<Tensor> variable_;
  std::int64_t bytes_;
  Device device_;
};

// The value of a copy. It is a real copy only where a view would cost more in the end.
FRIT_API Tensor copied(const Tensor& x);

// A tensor of `shape` that has the sum of these values in their slices, and zeros elsewhere. Its axes lie in memory in
// the order of `strides`.
FRIT_API Tensor sum_of_slices(const Shape& shape, const Shape& strides,
                              const std::vector<std::pair<Indices, Tensor>>& slices);

// The gradient by the input of a softmax, as the one operation that the planner recognises in attention.
FRIT_API Tensor through_softmax(const Tensor& gradient, const Tensor& result, std::int64_t axis, DType dtype);

// The value of `x` on the CPU, if a little integer arithmetic on what the host has seen gives it. Otherwise it is
// undefined.
FRIT_API Tensor computed_on_host(const Tensor& x);
// Starts the work that a read of `x` would, without waiting for it.
FRIT_API void compute_for_reading(const Tensor& x);

// While one lives, this thread records on the one pending list that all such threads share, and has it to itself. So a
// backward pass on another thread joins its forward pass in one plan.
class FRIT_API SharedRecording {
 public:
  // If another thread has the list, `wait` is called with the function that waits for it.
  explicit SharedRecording(void (*wait)(void (*lock)()));
  SharedRecording(const SharedRecording&) = delete;
  SharedRecording& operator=(const SharedRecording&) = delete;
  ~SharedRecording();

  // Until the next flush, overwritten values cause none. An optimizer's step overwrites all, and must be one plan.
  static void expect_flush();

 private:
  std::optional<DType> autocast_;
};

// The derivative of one call, on a tape of its own. It keeps what the derivative reads, and no other value.
class FRIT_API Pullback {
 public:
  using Function = std::function<Tensors(const Tensors&)>;

  Pullback() = default;
  // Runs `function` for its `results`. Inputs may be undefined.
  Pullback(const Function& function, const Tensors& inputs, Tensors& results);

  // The gradients by the inputs whose bit is set in `wanted`; the others are undefined. So may `gradients` be.
  [[nodiscard]] Tensors operator()(const Tensors& gradients, const std::vector<bool>& wanted) const;
  // The same as a call of its own, whose inputs are this one's and then `gradients`.
  [[nodiscard]] Pullback differentiated(const Tensors& gradients, const std::vector<bool>& wanted,
                                        Tensors& results) const;

 private:
  [[nodiscard]] Tensors pull(const Tensors& gradients, const std::vector<bool>& wanted, bool create_graph) const;
  void keep_places(Tensors& results);

  Tensors inputs_;   // Their places on the tape, without values.
  Tensors results_;  // Likewise.
};

// An element-wise operation on floats that is given as a formula, such as "a + w * (b - a)". It must be static.
class FRIT_API Pointwise {
 public:
  Pointwise(std::string_view name, std::string_view inputs, std::string_view formula);

  template <class... Args>
  Tensor operator()(const Args&... args) const {
    return [&](const std::conditional_t<true, Operand, Args>&... operands) {
      return call(std::array{&operands...});
    }(args...);
  }

 private:
  [[nodiscard]] Tensor call(std::span<const Operand* const> operands) const;

  const void* op_;
};

// Borrows tensors of one device, which the work that `stream` has so far produces. Null items give undefined tensors.
// What is computed from them must go through `hand_over` before that stream reuses their memory.
FRIT_API Tensors borrow_all(std::vector<DLPackTensor> sources, void* stream);
// Computes `values`, and exports each in memory that nothing else has, with its axes in the order given. `stream` waits
// for them, and the host does not. A bad index raises here, on a GPU at most two calls later.
FRIT_API std::vector<DLPackTensor> hand_over(Tensors values, const std::vector<Shape>& orders, void* stream);

// The packed factors and LAPACK's pivots, which count from 1.
FRIT_API std::array<Tensor, 2> unchecked_lu(const Tensor& a);
// The row that each of `rows` rows came from through those pivots' swaps.
FRIT_API Tensor pivoted_rows(const Tensor& pivots, std::int64_t rows);
// The lower factor, and the order of the first leading minor that is not positive definite, or 0.
FRIT_API std::array<Tensor, 2> unchecked_cholesky(const Tensor& a);

// Dtypes as DLPack describes them.
FRIT_API std::uint8_t dlpack_code(DType dtype);
FRIT_API DType dtype_from_dlpack(int code, int bits, int lanes);

// Counts an operation that the front end ran on its own CPU. In strict mode it raises instead.
FRIT_API void count_front_end_fallback(std::string_view op);

}  // namespace frit::detail
