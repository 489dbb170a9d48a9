#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>

#include <frit/io.hpp>

#include "casters.hpp"

using namespace frit;
using std::filesystem::path;

void bind_weights(nb::module_& m) {
  m.def(
      "save",
      [](const StateDict& tensors, const path& file, const Metadata& metadata) { save(tensors, file, {metadata}); },
      Waits());
  m.def(
      "save_sharded",
      [](const StateDict& tensors, const path& folder, std::int64_t limit, const Metadata& metadata) {
        save_sharded(tensors, folder, {limit, metadata});
      },
      Waits());
  m.def("load", [](const path& file, Device device, bool mmap) { return load(file, {device, mmap}); }, Waits());
  m.def("safetensors_info", [](const path& file) {
    const SafetensorsInfo info = [&] {
      const Waiting waiting;
      return safetensors_info(file);
    }();
    nb::list tensors;
    for (const StoredTensor& tensor : info.tensors)
      tensors.append(nb::make_tuple(tensor.name, tensor.dtype, tensor.shape));
    return nb::make_tuple(tensors, info.metadata, info.files);
  });
}
