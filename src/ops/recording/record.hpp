#pragma once

#include <initializer_list>
#include <span>
#include <string_view>

#include "core/text.hpp"
#include "frit/tensor.hpp"
#include "plan/operation.hpp"

namespace frit::detail {

struct TensorAccess {
  static const graph::NodeRef& node(const Tensor& tensor) { return tensor.node_; }
  static const Ref<autograd::TapeNode>& tape(const Tensor& tensor) { return tensor.tape_; }
  static bool stands_for_variable(const Tensor& tensor) { return tensor.stands_for_variable_.is_set; }
  static void set_tape(Tensor& tensor, Ref<autograd::TapeNode> tape) { tensor.tape_ = std::move(tape); }
  static void set_node(Tensor& tensor, graph::NodeRef node) { tensor.node_ = std::move(node); }
};

}  // namespace frit::detail

namespace frit::ops {

using plan::Builder;
using plan::Call;
using plan::Operation;
using plan::Value;
using plan::Values;

using TensorList = std::initializer_list<std::reference_wrapper<const Tensor>>;

// Raises, in the name of `op`, if the tensor is undefined.
inline const graph::NodeRef& node_of(const Tensor& tensor, std::string_view op = "tensor") {
  const graph::NodeRef& node = detail::TensorAccess::node(tensor);
  if (!node) fail<ValueError>(op, ": a tensor is undefined (it was never given a value, or was moved from)");
  return node;
}

inline Tensor wrap(graph::NodeRef node) {
  Tensor tensor;
  detail::TensorAccess::set_node(tensor, std::move(node));
  return tensor;
}

// Whether the node converts its input to another dtype.
bool is_cast(const graph::Node& node);

// Raises unless `device` exists and can hold `dtype`.
void check_placement(std::string_view op, Device device, DType dtype);

// `x`, or a copy if it is a small part of its base, which it would keep alive.
Tensor compact(const Tensor& x);

void require_floating(std::string_view op, const Tensor& tensor);
[[noreturn]] void refuse_complex(std::string_view op);
void require_real(std::string_view op, const Tensor& tensor);

template <class Attributes>
struct OperationWith;

// The one point that every operation passes on its way into the graph.
class Record {
 public:
  Record(const Op& op, const Shape& shape, DType dtype);
  template <class Attributes>
  Record(const OperationWith<Attributes>& op, const Shape& shape, DType dtype,
         const std::type_identity_t<Attributes>& attributes)
      : Record(static_cast<const Op&>(op), shape, dtype) {
    op.encode(attributes, node_->attributes);
  }
  template <class Attributes>
  Record(const OperationWith<Attributes>& op, const Shape& shape, DType dtype) = delete;
  // The real (0) or imaginary (1) part of a complex tensor.
  static Record part_of(const Tensor& z, std::int64_t number);

  // The result is on the inputs' device. Zero-rank CPU tensors follow the others.
  Record& input(const Tensor& tensor);
  Record& inputs(TensorList tensors);
  // For a node without inputs.
  Record& on(Device device);
  Record& scalar(Scalar value);
  // What the error of a bad index calls it, unless that is null.
  Record& label(const char* name);

  Tensor submit();

  struct Part {
    Shape shape;
    DType dtype;
  };
  // For an operation with several results. Its lowering still sees the recorded shape and dtype.
  std::vector<Tensor> submit_tuple(const std::vector<Part>& parts);

 private:
  void check_inputs();

  graph::NodeRef node_;
};

}  // namespace frit::ops
