// A tensor's properties, conversions and reads.
#include <cstring>

#include "autograd/tape.hpp"
#include "core/dtype.hpp"
#include "core/settings.hpp"
#include "frit/ops.hpp"
#include "graph/outcome.hpp"
#include "ops/array/creation.hpp"
#include "ops/recording/tracer.hpp"
#include "ops/runtime/host.hpp"

namespace frit {
namespace {

using namespace ops;

Values lower_copy(Builder&, const Call& call) { return call.inputs; }

constexpr Operation cast_op{{.name = "to", .complex = ComplexInputs::Componentwise, .traced_as = TracedAs::Copy},
                            lower_copy};
constexpr Operation contiguous_op{
    {.name = "contiguous", .complex = ComplexInputs::Componentwise, .traced_as = TracedAs::Copy}, lower_copy};

// The bytes of a ready tensor's elements, in row-major order.
struct Range {
  graph::NodeRef node;
  std::int64_t offset;
  std::int64_t bytes;
};

Range evaluated(const Tensor& tensor) {
  graph::Layout layout = layout_of(*node_of(tensor));
  const bool dense = is_dense(layout.shape, layout.strides);
  const Tensor copy = dense ? Tensor() : contiguous(tensor.detach());
  const Tensor& source = dense ? tensor : copy;
  return {computed_base(source), dense ? layout.offset * static_cast<std::int64_t>(item_size(source.dtype())) : 0,
          node_of(source)->bytes()};
}

// The run's outcome is asked for afterwards, so that there is only one wait.
void download(void* target, const Range& range, Device device) {
  if (range.bytes > 0) kernel::backend(device).download(target, range.node->buffer->block(), range.offset, range.bytes);
  raise_if_failed(*range.node);
}

}  // namespace

bool ops::is_cast(const graph::Node& node) { return node.op == &cast_op; }

const Shape& Tensor::shape() const { return node_of(*this)->shape; }
DType Tensor::dtype() const { return node_of(*this)->dtype; }
Device Tensor::device() const { return node_of(*this)->device; }
std::int64_t Tensor::ndim() const { return std::ssize(shape()); }
std::int64_t Tensor::numel() const { return frit::numel(shape()); }
std::int64_t Tensor::size(std::int64_t axis) const { return shape()[normalize_axis("size", axis, shape().size())]; }

Tensor contiguous(const Tensor& x) {
  if (!node_of(x, "contiguous")->is(graph::State::View)) return x;
  return autograd::differentiable("contiguous", Record(contiguous_op, x.shape(), x.dtype()).input(x).submit(), {x}, {},
                                  autograd::pass_through);
}

Tensor ops::compact(const Tensor& x) {
  const graph::Node& node = *node_of(x);
  const bool is_small_part = node.is(graph::State::View) && 2 * node.bytes() <= node.inputs[0]->bytes();
  return is_small_part && !tracer::is_present() ? contiguous(x) : x;
}

Tensor Tensor::to(DType dtype) const {
  const DType own = node_of(*this, "to")->dtype;
  if (own == dtype) return *this;
  if (is_complex(own) != is_complex(dtype)) {
    check_placement("to", device(), dtype);
    if (is_complex(dtype)) return make_complex(to(component(dtype)), zeros({}, {component(dtype), device()}));
    if (dtype == bool_) return *this != 0;
    fail<DTypeError>("to: converting ", own, " to ", dtype, " would drop the imaginary part; take real or abs first");
  }
  return autograd::differentiable("to", Record(cast_op, shape(), dtype).input(*this).submit(), {*this}, {},
                                  autograd::pass_through);
}

Tensor Tensor::to(Device device) const {
  if (node_of(*this, "to")->device == device) return *this;
  check_placement("to", device, dtype());
  Tensor moved;
  if (kernel::is_in_host_memory(device)) {
    const Range range = evaluated(*this);
    kernel::BufferRef buffer = kernel::backend(device).memory().allocate(range.bytes);
    ++counters().waits;
    download(buffer->block().handle, range, this->device());
    moved = wrap(graph::make_ready(shape(), dtype(), device, std::move(buffer)));
  } else {
    moved = upload(host_data().get(), shape(), dtype(), device);
  }
  return autograd::differentiable("to", std::move(moved), {*this}, {}, autograd::pass_through);
}

std::shared_ptr<const void> Tensor::host_data() const {
  const Range range = evaluated(detach().to(Device()));
  raise_if_failed(*range.node);
  const std::byte* start =
      static_cast<const std::byte*>(range.node->buffer->block().handle) + (range.bytes > 0 ? range.offset : 0);
  return {std::make_shared<kernel::BufferRef>(range.node->buffer), start};
}

void Tensor::read(void* target, std::int64_t count, DType as, const char* op) const {
  if (frit::numel(node_of(*this, op)->shape) != count)
    fail<ShapeError>(op, ": a tensor of shape ", shape(), " does not have ", count,
                     count == 1 ? " element" : " elements");
  const Tensor converted = as == dtype() ? Tensor() : detach().to(Device()).to(as);
  const Tensor& source = as == dtype() ? *this : converted;
  if (source.device() == device()) ++counters().waits;  // Else the move has counted.
  download(target, evaluated(source), source.device());
}

}  // namespace frit
