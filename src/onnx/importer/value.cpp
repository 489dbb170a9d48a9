#include "onnx/importer/value.hpp"

#include "core/text.hpp"
#include "frit/ops/creation.hpp"

namespace frit::onnx::importer {
namespace {

template <class T>
Tensor upload_as(const Known& known, Device device) {
  std::vector<T> values;
  values.reserve(known.items.size());
  for (const Scalar item : known.items) values.push_back(item.as<T>());
  return asarray(values, known.shape, {known.dtype, device});
}

template <class T>
Scalars read_as(const Tensor& tensor) {
  const std::vector<T> values = tensor.to_vector<T>();
  return {values.begin(), values.end()};
}

}  // namespace

Tensor Known::on(Device device) const {
  if (items.size() == 1) return full(shape, items[0], {dtype, device});
  const std::scoped_lock lock(mutex_);
  if (placed_.defined() && placed_.device() == device) return placed_;
  if (dtype == float64) return placed_ = upload_as<double>(*this, device);
  return placed_ = is_floating(dtype) ? upload_as<float>(*this, device) : upload_as<std::int64_t>(*this, device);
}

const Tensor& Value::plain() const {
  if (sequence.list != nullptr) fail<ValueError>("needs a tensor, not a sequence");
  return tensor;
}

Scalars Value::items() const {
  if (known) return known->items;
  if (is_complex(dtype())) fail<DTypeError>("needs real numbers, not ", dtype());
  if (dtype() == uint64) return read_as<std::uint64_t>(tensor);
  return is_floating(dtype()) ? read_as<double>(tensor) : read_as<std::int64_t>(tensor);
}

Value constant_value(const Tensor& tensor, const ElementType& type) {
  Value value(tensor);
  if (tensor.numel() <= most_known && !is_complex(tensor.dtype()))
    value.known = std::make_shared<Known>(tensor.dtype(), tensor.shape(), value.items());
  if (type.widened) value.widened = &type;
  return value;
}

}  // namespace frit::onnx::importer
