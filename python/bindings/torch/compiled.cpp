// What each call of a graph of `torch.compile` does for each of its hundreds of tensors.
#include "compiled.hpp"

#include <algorithm>
#include <bit>
#include <frit/compile.hpp>
#include <frit/dlpack.hpp>
#include <numeric>

#include "../casters.hpp"
#include "kernel.hpp"

namespace frit::aten {
namespace {

// Of PyTorch's own device. None stands for the frit device.
using Stream = std::optional<std::uintptr_t>;

// The axes from the outermost to the innermost.
Shape order_of(const Shape& strides) {
  Shape order(strides.size(), 0);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {},
                    [&](Int axis) { return std::pair(strides[axis] == 0 ? INT64_MIN : -strides[axis], axis); });
  return order;
}

// Dense strides, with the axes in the order of `strides`.
Shape dense_like(const Shape& shape, const Shape& strides) {
  Shape innermost_first = order_of(strides);
  std::ranges::reverse(innermost_first);
  return strides_in_order(shape, innermost_first);
}

// Shapes, dtypes and numbers as bytes, and whether the memory of two tensors overlaps.
nb::tuple signature(const nb::tuple& arguments, bool is_for_cpu) {
  std::vector<Int> words;
  std::vector<std::span<const std::byte>> ranges;
  const auto add_number = [&](Scalar number) {
    const bool is_whole = kind_of(number.dtype()) < 2;
    words.insert(words.end(), {static_cast<Int>(number.dtype()), std::bit_cast<Int>(number.imag()),
                               is_whole ? number.as<Int>() : std::bit_cast<Int>(number.as<double>())});
  };
  for (const nb::handle argument : arguments) {
    if (!is_tensor(argument)) {
      add_number(scalar_from(argument));
      continue;
    }
    const Handle tensor(argument);
    const Device device = tensor.is_on_frit() ? tensor.device() : Device();
    words.push_back(std::ssize(tensor.shape) << 24 | static_cast<Int>(device.kind()) << 16 | Int{device.index()} << 8 |
                    static_cast<Int>(tensor.dtype));
    words.insert(words.end(), tensor.shape.begin(), tensor.shape.end());
    words.insert(words.end(), tensor.strides.begin(), tensor.strides.end());
    if (tensor.is_on_cpu() && !is_for_cpu && tensor.shape.empty()) add_number(tensor.number());
    if (tensor.numel() > 0) ranges.push_back(tensor.addresses());
  }
  std::ranges::sort(ranges, {}, [](const auto& range) { return range.data(); });
  const auto overlap = [](const auto& first, const auto& next) { return next.data() < first.data() + first.size(); };
  return nb::make_tuple(nb::bytes(words.data(), words.size() * sizeof(Int)),
                        std::ranges::adjacent_find(ranges, overlap) != ranges.end());
}

// Items may be None. PyTorch's own tensors are borrowed.
Tensors values_of(const nb::sequence& tensors, Stream stream) {
  Tensors values;
  std::vector<DLPackTensor> foreign;
  for (const nb::handle tensor : tensors) {
    DLManagedTensorVersioned* managed = nullptr;
    if (!stream) {
      values.push_back(tensor.is_none() ? Tensor() : Handle(tensor).read());
    } else if (tensor.is_none() ||
               pytorch().exchange->managed_tensor_from_py_object_no_sync(tensor.ptr(), &managed) == 0) {
      foreign.emplace_back(managed);
    } else {
      throw nb::python_error();
    }
  }
  return stream ? detail::borrow_all(std::move(foreign), std::bit_cast<void*>(*stream)) : values;
}

// Those that have `strides` get their order of axes.
nb::list tensors_of(Tensors values, const std::vector<Shape>& strides, Stream stream) {
  nb::list tensors;
  std::vector<Shape> orders(values.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    const Shape& shape = values[i].defined() ? values[i].shape() : Shape();
    const Shape wanted = i < strides.size() ? strides[i] : contiguous_strides(shape);
    if (stream) orders[i] = order_of(wanted);
    if (!stream) tensors.append(new_tensor(values[i], dense_like(shape, wanted)));
  }
  if (!stream) return tensors;
  std::vector<DLPackTensor> shared;
  {
    const Waiting waiting;
    shared = detail::hand_over(std::move(values), orders, std::bit_cast<void*>(*stream));
  }
  for (DLPackTensor& each : shared) {
    void* made = nullptr;
    if (each && pytorch().exchange->managed_tensor_to_py_object_no_sync(each.release(), &made) != 0)
      throw nb::python_error();
    tensors.append(made != nullptr ? nb::steal(static_cast<PyObject*>(made)) : nb::none());
  }
  return tensors;
}

Tensors as_arguments(Tensors values, const Mask& needs_gradient) {
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (!needs_gradient.at(i)) values[i] = values[i].detach();
  }
  return values;
}

nb::object replay(const detail::Recording& recording, const nb::sequence& tensors, const Mask& needs_gradient,
                  const std::vector<Shape>& strides, Stream stream) {
  static const auto refuse = std::make_shared<const detail::Recording::Function>([](const Tensors&) -> Tensors {
    throw AutogradError("the backward pass of this graph reads values, so frit cannot compile it");
  });
  return recorded([&] {
    Tensors results;
    detail::Pullback derivative(
        [&](const Tensors& leaves) { return recording.replay(as_arguments(leaves, needs_gradient), refuse).value(); },
        values_of(tensors, stream), results);
    if (std::ranges::count(needs_gradient, true) == 0) derivative = {};
    return nb::object(nb::make_tuple(tensors_of(std::move(results), strides, stream), std::move(derivative)));
  });
}

// Stand-ins with the shapes, dtypes and devices of `tensors`, to record with.
Tensors operands(const nb::sequence& tensors, const Mask& needs_gradient, Device device) {
  Tensors values;
  for (const nb::handle tensor : tensors) {
    const Handle handle(tensor);
    values.push_back(zeros(handle.shape, {handle.dtype, handle.is_on_frit() ? handle.device() : device,
                                          needs_gradient.at(values.size())}));
  }
  return values;
}

}  // namespace

void bind_compiled(nb::module_& m) {
  const nb::class_<detail::Pullback> opaque(m, "Pullback");
  m.def("signature", &signature).def("operands", &operands);
  m.def("replay", &replay, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
  m.def(
      "pull",
      [](detail::Pullback& derivative, const nb::sequence& gradients, const Mask& wanted, bool is_last, Stream stream) {
        Tensors found = derivative(values_of(gradients, stream), wanted);
        if (is_last) derivative = {};
        return tensors_of(std::move(found), {}, stream);
      },
      nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
  m.def("wrap_like", [](const Tensor& value, const Shape& strides) {
    return new_tensor(value.detach(), dense_like(value.shape(), strides));
  });
  m.def("is_compiling", [] { return device_of_thread().has_value(); });
  m.def("writes", [](nb::handle tensor) { return Handle(tensor).writes(); });
}

}  // namespace frit::aten
