#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/tuple.h>

#include <frit/onnx/model.hpp>

#include "../casters.hpp"

using namespace frit;
using onnx::Model;
using std::filesystem::path;

namespace {

// A size, else a name, else None for each axis.
nb::list described(const std::vector<onnx::ValueInfo>& values) {
  nb::list rows;
  for (const onnx::ValueInfo& info : values) {
    nb::list sizes;
    for (const onnx::Dimension& axis : info.shape.value_or(std::vector<onnx::Dimension>()))
      sizes.append(axis.size ? nb::cast(axis.size) : axis.name.empty() ? nb::none() : nb::cast(axis.name));
    rows.append(nb::make_tuple(info.name, info.dtype, info.shape ? nb::object(nb::tuple(sizes)) : nb::none()));
  }
  return rows;
}

// A module cannot be copied, which nanobind would try.
struct Handle {
  std::shared_ptr<Model> model;
};

Handle held(Model model) { return {std::make_shared<Model>(std::move(model))}; }

}  // namespace

void bind_model(nb::module_& m) {
  nb::class_<Handle>(m, "Model")
      .def("inputs", [](const Handle& self) { return described(self.model->inputs()); })
      .def("outputs", [](const Handle& self) { return described(self.model->outputs()); })
      .def("parameters", [](const Handle& self) { return self.model->named_parameters(); })
      .def("buffers", [](const Handle& self) { return self.model->named_buffers(); })
      .def("device", [](const Handle& self) { return self.model->device(); })
      .def(
          "move", [](const Handle& self, Device device) { self.model->to(device); }, Waits())
      .def("train", [](const Handle& self, bool on) { self.model->train(on); })
      .def("clone", [](const Handle& self) { return held(self.model->clone()); })
      .def(
          "run", [](const Handle& self, const StateDict& inputs) { return self.model->run(inputs); }, Waits())
      .def("forward", [](const Handle& self, const Tensors& inputs) { return self.model->forward(inputs); }, Waits());
  m.def(
      "load_file",
      [](const path& file, Device device, bool trainable, const path& folder) {
        return held(onnx::load(file, {device, trainable, folder}));
      },
      Waits());
  m.def("load_bytes", [](const nb::bytes& bytes, Device device, bool trainable, const path& folder) {
    const std::span data(static_cast<const std::byte*>(bytes.data()), bytes.size());
    const Waiting waiting;
    return held(onnx::load(data, {device, trainable, folder}));
  });
  m.def("inspect_file", &onnx::inspect_file, Waits());
}
