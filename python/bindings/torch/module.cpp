// The native half of `frit.torch`. Nothing here is compiled against PyTorch.
#include <nanobind/stl/function.h>

#include <bit>
#include <cstring>
#include <frit/runtime.hpp>

#include "../casters.hpp"
#include "assertions.hpp"
#include "autocast.hpp"
#include "compiled.hpp"
#include "guard.hpp"
#include "kernel.hpp"
#include "views.hpp"

using namespace frit;
using namespace frit::aten;

namespace {

const Table& table() {
  static const Table all = [] {
    Table made;
    for (const auto add : {add_assertions, add_creation, add_fourier, add_images, add_indexing, add_layers, add_linalg,
                           add_optimizers, add_pointwise, add_reductions, add_special}) {
      made.strides = Strides::Contiguous;
      add(made);
    }
    return made;
  }();
  return all;
}

// The objects are never given back, since tensors may be used until the process ends.
void attach(const nb::object& torch, const nb::object& seed_from, const nb::object& out_of_memory) {
  const auto kept = [&](const std::string& name) { return nb::object(torch.attr(name.c_str())).release(); };
  PyTorch& all = pytorch();
  all.tensor_type = kept("Tensor");
  all.exchange = static_cast<const DLPackExchangeAPI*>(
      PyCapsule_GetPointer(all.tensor_type.attr("__dlpack_c_exchange_api__").ptr(), "dlpack_exchange_api"));
  if (all.exchange == nullptr) throw nb::python_error();
  if (all.exchange->header.version.major != DLPACK_MAJOR_VERSION)
    throw std::runtime_error("this PyTorch has another major version of DLPack than frit");
  for (int number = 0; number <= static_cast<int>(complex128); ++number)
    all.dtypes.push_back(kept(std::string(to_string(static_cast<DType>(number)))));
  for (const char* name : {"preserve_format", "contiguous_format", "channels_last", "channels_last_3d"})
    all.formats.push_back(kept(name));
  all.default_dtype = kept("get_default_dtype");
  all.increment_version = nb::object(torch.attr("_C").attr("_increment_version")).release();
  all.is_neg = nb::object(all.tensor_type.attr("is_neg")).release();
  all.devices = {torch.attr("device")("privateuseone:0").release(), torch.attr("device")("privateuseone").release()};
  all.strided = kept("strided");
  all.seed_from = seed_from.inc_ref();
  all.out_of_memory = out_of_memory.inc_ref();
}

nb::object make_kernel(const std::string& name, const std::string& form, std::vector<nb::object> names,
                       const nb::list& defaults, std::size_t outs, std::size_t returns, bool returns_list,
                       bool is_foreach, nb::object unmapped) {
  using enum Kernel::Form;
  return nb::cpp_function(
      [kernel = Kernel(table().entries.at(name),
                       form == "out"        ? Out
                       : form == "in place" ? InPlace
                                            : Functional,
                       {std::move(names), defaults, outs, returns, returns_list, is_foreach}, std::move(unmapped))](
          const nb::args& positional, const nb::kwargs& keywords) { return kernel(positional, keywords); });
}

// Other threads may record while this one waits for the device.
std::shared_ptr<const void> host_data_of(nb::handle source) {
  Tensor value;
  recorded([&] {
    value = Handle(source).read();
    const Tensor known = detail::computed_on_host(value);
    if (!known.defined()) forget_conversions();
    const Waiting waiting;
    if (!known.defined()) detail::compute_for_reading(value = contiguous(value));
    if (!known.defined()) raise_failed_assertion();
    if (known.defined()) value = known;
    return nb::object();
  });
  const Waiting waiting;
  return value.host_data();
}

void run_recorded(void (*run)()) {
  recorded([&] {
    forget_conversions();
    const Waiting waiting;
    run();
    return nb::object();
  });
}

void bind_transfers(nb::module_& m) {
  // The two tensors have one shape and dtype, and the CPU's is contiguous.
  m.def("upload", [](nb::handle target, nb::handle source) {
    recorded([&] {
      const Handle to(target);
      const Handle from(source);
      if (to.numel() == 0) return nb::object();
      to.write(from_bytes(from.host_bytes(), from.shape, from.dtype, to.options()));
      return nb::object();
    });
  });
  m.def("download", [](nb::handle target, nb::handle source) {
    const Handle to(target);
    if (to.numel() == 0) return;
    const std::span<std::byte> bytes = to.host_bytes();
    std::memcpy(bytes.data(), host_data_of(source).get(), bytes.size());
  });
  m.def("read",
        [](nb::handle tensor) { return nb::cast<Tensor>(recorded([&] { return nb::cast(Handle(tensor).read()); })); });
  m.def("write", [](nb::handle tensor, const Tensor& value) {
    recorded([&] {
      Handle(tensor).write(value.detach());
      return nb::object();
    });
  });
  m.def("wrap", [](const Tensor& value) {
    return recorded([&] { return new_tensor(value.detach(), contiguous_strides(value.shape())); });
  });
  m.def("empty_strided", [](const Shape& shape, const Shape& strides, DType dtype) {
    return empty_tensor({shape, strides, 0, dtype}, current_device());
  });
  m.def("grown_bytes", [](std::uintptr_t address, std::int64_t bytes) {
    return recorded([&] { return grown_bytes(address, bytes); });
  });
}

}  // namespace

NB_MODULE(_torch, m) {
  nb::module_::import_("frit._core");
  wait_for_threads_at_exit();
  m.def("attach", &attach).def("register_views", &register_views).def("kernel", &make_kernel);
  m.def("make_guard_native", &make_guard_native);
  m.def("entries", [] {
    std::vector<std::string> names;
    for (const auto& [name, entry] : table().entries) names.push_back(name);
    return names;
  });
  m.def("current_device", &current_device).def("use_device", &use_device);
  m.def("has_chosen_device", &has_chosen_device);
  m.def("override_device", [](std::optional<Device> device) { device_of_thread() = device; }, nb::arg().none());
  m.def("recorded", [](const nb::callable& work) {
    return recorded([&] {
      forget_conversions();
      return work();
    });
  });
  m.def("flush", [] { run_recorded([] { eval(); }); });
  m.def("synchronize", [] { run_recorded(synchronize); });
  m.def("expect_flush", [] {
    const detail::SharedRecording shared = recording();
    detail::SharedRecording::expect_flush();
  });
  m.def("count_fallback", [](const std::string& op) { detail::count_front_end_fallback(op); });
  m.def("has_derivative", [](nb::handle token) { return Handle(token).pullback() != nullptr; });
  bind_transfers(m);
  bind_autocast(m);
  bind_compiled(m);
}
