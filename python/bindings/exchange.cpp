// NumPy's files, and DLPack's capsules. The older kind of capsule is wrapped in the newer, and the other way round.
#include <dlpack/dlpack.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>

#include <nanobind/stl/pair.h>
#include <bit>
#include <frit/dlpack.hpp>
#include <frit/error.hpp>
#include <frit/io.hpp>

#include "casters.hpp"

using namespace frit;

namespace {

using Versioned = DLManagedTensorVersioned;

template <class Managed>
constexpr const char* fresh_name = std::is_same_v<Managed, Versioned> ? "dltensor_versioned" : "dltensor";

template <class Outer, class Inner>
Outer* wrapped(Inner* inner) {
  auto* outer = new Outer{.dl_tensor = inner->dl_tensor};
  outer->manager_ctx = inner;
  outer->deleter = [](Outer* self) {
    auto* owner = static_cast<Inner*>(self->manager_ctx);
    if (owner->deleter != nullptr) owner->deleter(owner);
    delete self;
  };
  if constexpr (std::is_same_v<Outer, Versioned>) outer->version = {DLPACK_MAJOR_VERSION, 0};
  return outer;
}

// A consumer renames the capsule when it takes the tensor over.
template <class Managed>
nb::object capsule_of(Managed* tensor) {
  return nb::steal(PyCapsule_New(tensor, fresh_name<Managed>, [](PyObject* capsule) {
    if (PyCapsule_IsValid(capsule, fresh_name<Managed>) == 0) return;
    auto* unused = static_cast<Managed*>(PyCapsule_GetPointer(capsule, fresh_name<Managed>));
    unused->deleter(unused);
  }));
}

template <class Managed>
Managed* taken_from(nb::handle capsule) {
  if (PyCapsule_IsValid(capsule.ptr(), fresh_name<Managed>) == 0) return nullptr;
  auto* tensor = static_cast<Managed*>(PyCapsule_GetPointer(capsule.ptr(), fresh_name<Managed>));
  PyCapsule_SetName(capsule.ptr(), std::is_same_v<Managed, Versioned> ? "used_dltensor_versioned" : "used_dltensor");
  return tensor;
}

}  // namespace

void bind_exchange(nb::module_& m) {
  m.def(
      "to_dlpack", [](const Tensor& x, bool versioned, std::optional<bool> copy, std::optional<std::uintptr_t> stream) {
        Versioned* tensor = nullptr;
        {
          const Waiting waiting;
          tensor = to_dlpack(x, {copy, stream ? std::optional(std::bit_cast<void*>(*stream)) : std::nullopt}).release();
        }
        return versioned ? capsule_of(tensor) : capsule_of(wrapped<DLManagedTensor>(tensor));
      });
  m.def("from_dlpack", [](nb::handle capsule, bool copy) {
    DLPackTensor tensor(taken_from<Versioned>(capsule));
    if (auto* older = taken_from<DLManagedTensor>(capsule)) tensor.reset(wrapped<Versioned>(older));
    if (!tensor) throw ValueError("from_dlpack: needs a DLPack capsule that has not been used");
    const Waiting waiting;
    return from_dlpack(std::move(tensor), {copy});
  });
  m.def("save_npy", &save_npy, Waits()).def("load_npy", &load_npy, Waits());
  m.def(
      "load_npz",
      [](const std::filesystem::path& path, Device device) {
        std::pair<StateDict, std::map<std::string, std::string>> result;
        result.first = load_npz(path, device, result.second);
        return result;
      },
      Waits());
  m.def(
      "save_npz",
      [](const StateDict& tensors, const std::filesystem::path& path, bool compressed) {
        save_npz(tensors, path, {compressed});
      },
      Waits());
}
