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

// What flows along a graph's edge: a tensor, a known array, or during loading both.
struct Value {
  Value() = default;
  Value(Tensor given) : tensor(std::move(given)) {}
  Value(DType dtype, Shape shape, Scalars items)
      : known(std::make_shared<Known>(dtype, std::move(shape), std::move(items))) {}

  [[nodiscard]] bool defined() const { return known != nullptr || tensor.defined(); }
  [[nodiscard]] const Shape& shape() const { return known ? known->shape : tensor.shape(); }
  [[nodiscard]] DType dtype() const { return known ? known->dtype : tensor.dtype(); }
  [[nodiscard]] const ElementType& element() const { return widened != nullptr ? *widened : element_of(dtype()); }
  [[nodiscard]] bool is_number() const { return known && known->items.size() == 1; }
  [[nodiscard]] Tensor on(Device device) const { return tensor.defined() || !known ? tensor : known->on(device); }
  // Reads the device, unless they are known.
  [[nodiscard]] Scalars items() const;

  Tensor tensor;
  std::shared_ptr<const Known> known;
  const ElementType* widened = nullptr;  // The ONNX type, if its dtype only stands for it.
};

using Values = std::vector<Value>;

// A value for an evaluated CPU tensor, which is also known if it is small.
Value constant_value(const Tensor& tensor, const ElementType& type);

}  // namespace frit::onnx::importer
