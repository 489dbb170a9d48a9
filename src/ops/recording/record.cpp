#include "ops/recording/record.hpp"

#include "autograd/capture.hpp"
#include "autograd/rerun.hpp"
#include "core/dtype.hpp"
#include "core/placement.hpp"
#include "core/settings.hpp"
#include "ops/recording/nan_check.hpp"
#include "ops/recording/tracer.hpp"
#include "plan/evaluate.hpp"

namespace frit::ops {

using graph::NodeRef;
using graph::State;

namespace {

bool detects_nan() { return settings().detect_nan.load(std::memory_order_relaxed); }

// A traced node is on no pending list, so it is computed only if it is read.
Tensor unlisted(const NodeRef& node) {
  node->order = graph::next_order();
  return wrap(node);
}

}  // namespace

void check_placement(std::string_view op, Device device, DType dtype) {
  if (!supports(device, dtype))
    fail<DTypeError>(op, ": ", device, " has no ", dtype, "; convert to ", is_complex(dtype) ? complex64 : float32,
                     ", or use the cpu");
  if (!device.is_cpu()) kernel::backend(device);
}

void require_floating(std::string_view op, const Tensor& tensor) {
  const DType dtype = node_of(tensor, op)->dtype;
  if (!is_floating(dtype))
    fail<DTypeError>(op, ": needs a floating-point tensor, not ", dtype, "; convert it to float32");
}

void refuse_complex(std::string_view op) {
  fail<DTypeError>(op, ": is not defined for complex numbers; take real, imag or abs first");
}

void require_real(std::string_view op, const Tensor& tensor) {
  if (is_complex(node_of(tensor, op)->dtype)) refuse_complex(op);
}

Record::Record(const Op& op, const Shape& shape, DType dtype)
    : node_(NodeRef::make(State::Pending, shape, dtype, Device())) {
  node_->op = &op;
}

Record Record::part_of(const Tensor& z, std::int64_t number) {
  Record record(graph::part_op(), z.shape(), component(z.dtype()));
  record.input(z).node_->attributes.push_back(number);
  return record;
}

Record& Record::input(const Tensor& tensor) {
  node_->inputs.push_back(node_of(tensor, node_->op->name));
  autograd::note_read(*node_->inputs.back());
  return *this;
}

Record& Record::inputs(TensorList tensors) {
  for (const Tensor& tensor : tensors) input(tensor);
  return *this;
}

Record& Record::on(Device device) {
  node_->device = device;
  return *this;
}

Record& Record::scalar(Scalar value) {
  node_->scalars.push_back(value);
  return *this;
}

Record& Record::label(const char* name) {
  node_->label = name;
  return *this;
}

void Record::check_inputs() {
  Device& device = node_->device;
  bool has_complex = is_complex(node_->dtype);
  for (const NodeRef& input : node_->inputs) {
    device = leading_device(device, input->device);
    has_complex = has_complex || is_complex(input->dtype);
  }
  if (has_complex && node_->op->complex == ComplexInputs::Refused) refuse_complex(node_->op->name);
  if (device.is_cpu()) return;
  check_placement(node_->op->name, device, node_->dtype);
  for (NodeRef& input : node_->inputs) {
    if (input->device == device) continue;
    if (!follows_other_operands(input->device, input->shape.size())) {
      fail<DeviceError>(node_->op->name, ": tensors are on ", device, " and ", input->device,
                        "; move one with to(device)");
    }
    input = node_of(wrap(input).to(device));
  }
}

Tensor Record::submit() {
  check_inputs();
  if (tracer::is_present()) {
    Tensor result = unlisted(node_);
    tracer::add_node(*node_, {result});
    return result;
  }
  if (autograd::Capture* const capture = autograd::Capture::current()) {
    capture->add(node_);
  } else if (detects_nan()) {
    const NanCheck check(*node_);
    plan::enqueue(node_);
    check.raise_if_new(wrap(node_));
  } else {
    plan::enqueue(node_);
  }
  return wrap(std::move(node_));
}

std::vector<Tensor> Record::submit_tuple(const std::vector<Part>& parts) {
  check_inputs();
  const std::optional<NanCheck> check = detects_nan() ? std::optional<NanCheck>(*node_) : std::nullopt;
  node_->state = State::Tuple;
  std::vector<NodeRef> nodes{std::move(node_)};
  std::vector<Tensor> results;
  for (const auto& [shape, dtype] : parts) {
    NodeRef part = NodeRef::make(State::Pending, shape, dtype, nodes[0]->device);
    part->op = &graph::part_op();
    part->attributes.push_back(std::ssize(results));
    part->inputs.push_back(nodes[0]);
    nodes.push_back(part);
    results.push_back(wrap(std::move(part)));
  }
  if (tracer::is_present()) {
    for (const NodeRef& node : nodes) unlisted(node);
    tracer::add_node(*nodes[0], results);
    return results;
  }
  if (autograd::Capture* const capture = autograd::Capture::current()) {
    for (const NodeRef& node : nodes) capture->add(node);
    return results;
  }
  {
    const plan::FlushGuard together;
    for (const NodeRef& node : nodes) plan::enqueue(node);
  }
  nodes.clear();
  plan::flush_if_due();
  for (const Tensor& result : results) {
    if (check) check->raise_if_new(result);
  }
  return results;
}

}  // namespace frit::ops
