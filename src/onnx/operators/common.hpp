#pragma once

#include <limits>

#include "frit/ops.hpp"
#include "onnx/importer/call.hpp"

// What the operators share. Tensors that they create are on the default device, which is the model's during a run.
namespace frit::onnx::importer {

inline constexpr double infinity = std::numeric_limits<double>::infinity();

// The axis counted from the front.
std::int64_t axis_in(std::int64_t axis, std::int64_t rank);
// Each may occur once. An empty list stands for all of them.
Shape axes_in(const Shape& axes, std::int64_t rank);
Axes as_axes(const Shape& axes);

// Refuses a factor that is negative, and a result that is too large for a size.
std::int64_t product(const Shape& factors);
// The sizes from `first` up to but not including `last`, which by default is the end.
Shape part_of(const Shape& shape, std::int64_t first, std::int64_t last = max_rank);
Shape joined(Shape first, const Shape& second);
Shape with_size(Shape shape, std::int64_t axis, std::int64_t size);
// `value`, which must be at least 1.
std::int64_t positive(std::string_view what, std::int64_t value);
// `list` if it has `count` items, or `usual` as often if it is empty.
Shape sized(std::string_view what, const Shape& list, std::int64_t count, std::optional<std::int64_t> usual = {});

Tensor sliced(const Tensor& x, std::int64_t axis, const Index& index);
// A vector as a tensor of `rank` axes that runs along `axis`.
Tensor along(const Tensor& vector, std::int64_t axis, std::int64_t rank);
// `pad` in which a negative width takes elements away.
Tensor crop_or_pad(const Tensor& x, std::vector<PadWidth> widths, const PadOptions& options = {});
// Each slice along `axis`, `times` in a row.
Tensor repeated(const Tensor& x, std::int64_t axis, std::int64_t times);
// Floats of fewer bits as float32.
Tensor wide(const Tensor& x);
// float64 where the device has it.
DType widest_float();
// The lowest and the highest value of a dtype, which for floats are the infinities.
Scalar lowest(DType dtype);
Scalar highest(DType dtype);

}  // namespace frit::onnx::importer
