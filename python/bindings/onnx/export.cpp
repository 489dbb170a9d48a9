#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <frit/onnx/export.hpp>

#include "../waiting.hpp"

namespace nb = nanobind;
using namespace frit;

void bind_export(nb::module_& m) {
  using Names = std::vector<std::string>;
  // `forward` returns the outputs' names with them, since a dict tells its keys only then.
  m.def("export_function", [](const nb::callable& forward, const StateDict& weights, const Tensors& inputs,
                              const std::filesystem::path& path, const Names& input_names, int opset,
                              bool dynamic_batch, const std::vector<std::optional<std::int64_t>>& batch_axes,
                              std::int64_t verified_batch, std::int64_t threshold) {
    onnx::ExportOptions options{input_names, {}, opset, dynamic_batch, batch_axes, verified_batch, threshold};
    const auto call = [&](const Tensors& arguments) {
      const nb::gil_scoped_acquire calling;
      auto [names, outputs] = nb::cast<std::pair<Names, Tensors>>(forward(arguments));
      options.output_names = std::move(names);
      return outputs;
    };
    const Waiting waiting;
    onnx::export_function(call, weights, inputs, path, options);
  });
}
