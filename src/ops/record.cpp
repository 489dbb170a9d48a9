#include "ops/record.hpp"

#include "plan/evaluate.hpp"

namespace frit::ops {

using graph::NodeRef;
using graph::State;

void check_placement(std::string_view op, Device device, DType dtype) {
  if (!kernel::supports(device, dtype))
    fail<DTypeError>(op, ": ", device, " has no ", dtype, "; convert to float32, or use the cpu");
  if (!device.is_cpu()) kernel::backend(device);
}

void require_floating(std::string_view op, const Tensor& tensor) {
  const DType dtype = node_of(tensor, op)->dtype;
  if (!is_floating(dtype))
    fail<DTypeError>(op, ": needs a floating-point tensor, not ", dtype, "; convert it to float32");
}

Record::Record(const Operation& op, const Shape& shape, DType dtype)
    : node_(NodeRef::make(State::Pending, shape, dtype, Device())) {
  node_->op = &op;
}

Record& Record::input(const Tensor& tensor) {
  node_->inputs.push_back(node_of(tensor, node_->op->name));
  return *this;
}

Record& Record::inputs(std::initializer_list<std::reference_wrapper<const Tensor>> tensors) {
  for (const Tensor& tensor : tensors) input(tensor);
  return *this;
}

Record& Record::on(Device device) {
  node_->device = device;
  return *this;
}

Record& Record::attribute(std::int64_t value) {
  node_->attributes.push_back(value);
  return *this;
}

Record& Record::attributes(const Shape& values) {
  node_->attributes.append(values.begin(), values.end());
  return *this;
}

Record& Record::scalar(Scalar value) {
  node_->scalars.push_back(value);
  return *this;
}

void Record::settle_device() {
  Device& device = node_->device;
  for (const NodeRef& input : node_->inputs) {
    if (device.is_cpu()) device = input->device;
  }
  if (device.is_cpu()) return;
  check_placement(node_->op->name, device, node_->dtype);
  for (NodeRef& input : node_->inputs) {
    if (input->device == device) continue;
    if (!input->device.is_cpu() || !input->shape.empty()) {
      fail<DeviceError>(node_->op->name, ": tensors are on ", device, " and ", input->device,
                        "; move one with to(device)");
    }
    input = node_of(wrap(input).to(device));
  }
}

Tensor Record::submit() {
  settle_device();
  plan::enqueue(node_);
  return wrap(std::move(node_));
}

std::vector<Tensor> Record::submit_tuple(std::initializer_list<Part> parts) {
  settle_device();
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
  {
    const plan::FlushGuard together;
    for (const NodeRef& node : nodes) plan::enqueue(node);
  }
  nodes.clear();
  plan::flush_if_due();
  return results;
}

}  // namespace frit::ops
