#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "onnx/importer/elements.hpp"

namespace frit::onnx::importer {

inline constexpr std::int64_t most_known = 64;  // Elements: enough for the pads of any tensor.

using Scalars = std::vector<Scalar>;

// A small array that the host knows: a shape, a constant, or what was worked out from those.
class Known {
 public:
  Known(DType type, Shape sizes, Scalars values) : dtype(type), shape(std::move(sizes)), items(std::move(values)) {}

  // It is uploaded once, and a single number never.
  [[nodiscard]] Tensor on(Device device) const;

  DType dtype;
  Shape shape;
  Scalars items;

 private:
  mutable std::mutex mutex_;
  mutable Tensor placed_;
};

// The first `length` tensors of a list, which longer sequences may share, so that appending copies nothing.
struct Sequence {
  std::shared_ptr<Tensors> list;
  std::int64_t length = 0;
};

// What flows along a graph's edge: a tensor, a known array, during loading both, or a sequence.
struct Value {
  Value() = default;
  Value(Tensor given) : tensor(std::move(given)) {}
  explicit Value(Sequence given) : sequence(std::move(given)) {}
  Value(DType dtype, Shape shape, Scalars items)
      : known(std::make_shared<Known>(dtype, std::move(shape), std::move(items))) {}

  [[nodiscard]] bool defined() const { return known != nullptr || tensor.defined() || sequence.list != nullptr; }
  [[nodiscard]] const Shape& shape() const { return known ? known->shape : plain().shape(); }
  [[nodiscard]] DType dtype() const { return known ? known->dtype : plain().dtype(); }
  [[nodiscard]] const ElementType& element() const { return widened != nullptr ? *widened : element_of(dtype()); }
  [[nodiscard]] bool is_number() const { return known && known->items.size() == 1; }
  [[nodiscard]] Tensor on(Device device) const { return tensor.defined() || !known ? plain() : known->on(device); }
  // Reads the device, unless they are known.
  [[nodiscard]] Scalars items() const;
  // The tensor. Raises for a sequence.
  [[nodiscard]] const Tensor& plain() const;

  Tensor tensor;
  Sequence sequence;
  std::shared_ptr<const Known> known;
  const ElementType* widened = nullptr;  // The ONNX type, if its dtype only stands for it.
};

using Values = std::vector<Value>;

// A value for an evaluated CPU tensor, which is also known if it is small.
Value constant_value(const Tensor& tensor, const ElementType& type);

}  // namespace frit::onnx::importer
