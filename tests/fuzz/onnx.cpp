// Whatever a file holds, it is refused with `FileError`, or it loads; and a run gives results or one of frit's errors.
#include <algorithm>
#include <frit/error.hpp>
#include <frit/onnx.hpp>
#include <frit/ops/creation.hpp>
#include <frit/runtime.hpp>

using namespace frit;

namespace {

constexpr double most_elements = 4096;

double elements_of(const Shape& shape) {
  double count = 1;
  for (const std::int64_t size : shape) count *= static_cast<double>(std::max<std::int64_t>(size, 1));
  return count;
}

void run(const onnx::Model& model) {
  Tensors inputs;
  for (const onnx::ValueInfo& info : model.inputs()) {
    Shape shape;
    for (const onnx::Dimension& axis : info.shape.value_or(std::vector<onnx::Dimension>()))
      shape.push_back(axis.size.value_or(2));
    if (elements_of(shape) > most_elements) return;
    inputs.push_back(ones(shape, {info.dtype}));
  }
  const Tensors outputs = model.forward(inputs);
  if (std::ranges::any_of(outputs, [](const Tensor& x) { return elements_of(x.shape()) > most_elements; })) return;
  synchronize();
}

}  // namespace

void read_onnx(const std::filesystem::path& path) try {
  const bool may_never_end = onnx::inspect_file(path).find("  Loop: ") != std::string::npos;
  const onnx::Model model = onnx::load(path);
  try {
    if (!may_never_end) run(model);
  } catch (const Error&) {
    return;
  }
} catch (const OutOfMemory&) {
  return;  // Sparse tensors and constants may be larger than the file.
}
