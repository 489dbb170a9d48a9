// The extension module under the Python package: the C++ API as it is, with positional arguments.
#include <nanobind/ndarray.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/string_view.h>

#include <csignal>
#include <frit/autocast.hpp>
#include <frit/autograd.hpp>
#include <frit/compile.hpp>
#include <frit/error.hpp>
#include <frit/ops/creation.hpp>
#include <frit/runtime.hpp>
#include <frit/settings.hpp>

#include "casters.hpp"
#include "compile.hpp"

using namespace frit;

namespace {

unsigned long main_thread = 0;

template <class Kind>
void translate(const char* name) {
  const auto translator = [](const std::exception_ptr& thrown, void* kind) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Kind& error) {
      const std::string message = error.what();  // It may quote a file name that is not UTF-8.
      PyErr_SetObject(static_cast<PyObject*>(kind),
                      nb::steal(PyUnicode_DecodeUTF8(message.data(), std::ssize(message), "replace")).ptr());
    }
  };
  nb::register_exception_translator(translator,
                                    nb::object(nb::module_::import_("frit._errors").attr(name)).release().ptr());
}

// Later ones are tried first, so bases come before what derives from them.
void bind_errors() {
  translate<Error>("Error");
  translate<ValueError>("ValueError");
  translate<LinAlgError>("LinAlgError");
  translate<ShapeError>("ShapeError");
  translate<AxisError>("AxisError");
  translate<DTypeError>("DTypeError");
  translate<IndexError>("IndexError");
  translate<AutogradError>("AutogradError");
  translate<CompileError>("CompileError");
  translate<FileError>("FileError");
  translate<DeviceError>("DeviceError");
  translate<OutOfMemory>("OutOfMemory");
  translate<DeviceLost>("DeviceLost");
}

void bind_types(nb::module_& m) {
  nb::enum_<DType> dtypes(m, "DType");
  for (int number = 0; number <= static_cast<int>(complex128); ++number)
    dtypes.value(std::string(to_string(static_cast<DType>(number))).c_str(), static_cast<DType>(number));
  const auto dtype_name = [](DType dtype) { return "frit." + std::string(to_string(dtype)); };
  dtypes.def("__repr__", dtype_name)
      .def("__str__", dtype_name)
      .def_prop_ro("itemsize", &item_size)
      .def_prop_ro("is_floating_point", &is_floating)
      .def_prop_ro("is_complex", &is_complex);
  m.def("result_type", &result_type)
      .def("can_cast", &can_cast)
      .def("is_integer", &is_integer)
      .def("is_unsigned", &is_unsigned);
  m.def("is_of_higher_kind", [](DType a, DType b) {
    const auto kind = [](DType dtype) { return int{dtype != bool_} + int{dtype > uint64} + int{is_complex(dtype)}; };
    return kind(a) > kind(b);
  });
  m.attr("max_rank") = max_rank;
  m.def("finfo", [](DType dtype) {
    const FloatInfo info = finfo(dtype);
    return nb::make_tuple(info.dtype, info.bits, info.eps, info.max, info.min, info.smallest_normal);
  });
  m.def("iinfo", [](DType dtype) {
    const IntegerInfo info = iinfo(dtype);
    return nb::make_tuple(info.dtype, info.bits, info.max, info.min);
  });

  nb::class_<Device>(m, "Device")
      .def(nb::init<const std::string&>())
      .def(nb::init<const Device&>())
      .def(
          "__eq__", [](Device a, Device b) { return a == b; }, nb::is_operator())
      .def("__hash__", [](Device device) { return std::hash<std::string>()(to_string(device)); })
      .def("__str__", [](Device device) { return to_string(device); })
      .def("__repr__", [](Device device) { return "frit.Device('" + to_string(device) + "')"; })
      .def("__reduce__",
           [](Device device) { return nb::make_tuple(nb::type<Device>(), nb::make_tuple(to_string(device))); })
      .def_prop_ro("type", [](Device device) { return to_string(device).substr(0, to_string(device).find(':')); })
      .def_prop_ro("index", &Device::index);

  nb::class_<TensorOptions>(m, "TensorOptions")
      .def(
          "__init__",
          [](TensorOptions* self, const std::optional<DType>& dtype, const std::optional<Device>& device,
             bool requires_grad) { new (self) TensorOptions{dtype, device, requires_grad}; },
          nb::arg().none(), nb::arg().none(), nb::arg());
}

auto host_bytes(const Tensor& tensor) {
  using Kept = std::shared_ptr<const void>;
  auto kept = std::make_unique<Kept>();
  {
    const Waiting waiting;
    *kept = tensor.host_data();
  }
  const void* start = kept->get();
  const nb::capsule owner(kept.release(), [](void* pointer) noexcept { delete static_cast<Kept*>(pointer); });
  return nb::ndarray<nb::numpy, const std::uint8_t>(start, {tensor.numel() * item_size(tensor.dtype())}, owner);
}

// Python's handles are the package's, so writes here return the new value, for an alias to take.
void bind_tensor(nb::module_& m) {
  nb::class_<Tensor>(m, "Tensor")
      .def("shape", &Tensor::shape)
      .def("dtype", &Tensor::dtype)
      .def("device", &Tensor::device)
      .def("same", &Tensor::is)
      .def("cast", nb::overload_cast<DType>(&Tensor::to, nb::const_))
      .def("move", nb::overload_cast<Device>(&Tensor::to, nb::const_), Waits())
      .def("index", [](const Tensor& x, const nb::tuple& items) { return x[to_indices(items)]; })
      .def("with_items",
           [](Tensor x, const nb::tuple& items, const Operand& value) { return x.set(to_indices(items), value); })
      .def("select",
           [](const Tensor& x, const nb::tuple& items) {
             const Indices indices = to_indices(items);
             const Waiting waiting;
             return x[indices];
           })
      .def("plus", [](Tensor x, const Operand& other) { return x += other; })
      .def("minus", [](Tensor x, const Operand& other) { return x -= other; })
      .def("times", [](Tensor x, const Operand& other) { return x *= other; })
      .def("over", [](Tensor x, const Operand& other) { return x /= other; })
      .def("requires_grad", &Tensor::requires_grad)
      .def("is_leaf", &Tensor::is_leaf)
      .def("detach", &Tensor::detach)
      .def("grad", [](const Tensor& x) { return or_none(x.grad()); })
      .def(
          "set_grad", [](const Tensor& x, const std::optional<Tensor>& grad) { x.set_grad(grad.value_or(Tensor())); },
          nb::arg().none())
      .def(
          "backward",
          [](const Tensor& x, const std::optional<Tensor>& seed, bool retain, bool create) {
            x.backward(seed.value_or(Tensor()), {retain, create});
          },
          nb::arg().none(), nb::arg(), nb::arg(), Waits())
      .def(
          "text", [](const Tensor& x) { return to_string(x); }, Waits())
      .def("host_bytes", &host_bytes);
  using Bytes = nb::ndarray<const std::uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
  m.def(
      "from_bytes",
      [](const Bytes& bytes, const Shape& shape, DType dtype, const TensorOptions& options) {
        return from_bytes(std::as_bytes(std::span(bytes.data(), bytes.size())), shape, dtype, options);
      },
      Waits());
}

void bind_runtime(nb::module_& m) {
  m.def("eval", [](const std::vector<Tensor>& tensors) { eval(tensors); }, Waits());
  m.def("synchronize", &synchronize, Waits());
  m.def("set_memory_limit", &set_memory_limit, Waits());
  m.def("release_cached_memory", &release_cached_memory, Waits());
  m.def("devices", [] {
    nb::list all;
    for (const DeviceInfo& info : devices())
      all.append(nb::make_tuple(info.device, info.description, info.available, info.software));
    return all;
  });
  m.def("stats", [] {
    const Stats now = stats();
    return nb::make_tuple(now.kernels_launched, now.kernels_compiled, now.plans_built, now.plans_run, now.graph_replays,
                          now.cpu_fallbacks, now.allocations, now.device_allocations, now.bytes_in_use, now.peak_bytes,
                          now.cached_bytes, now.waits);
  });
  m.def("best_device", &best_device)
      .def("default_device", &default_device)
      .def("set_default_device", &set_default_device);
  m.def("is_grad_enabled", &is_grad_enabled).def("set_grad_enabled", &set_grad_enabled);
  m.def("set_eager", &set_eager)
      .def("set_detect_nan", &set_detect_nan)
      .def("set_dump", &set_dump)
      .def("set_strict", &set_strict)
      .def("set_deterministic", &set_deterministic);
  m.attr("version") = FRIT_VERSION;
  m.def("set_vulkan_tuning", &set_vulkan_tuning).def("set_vulkan_disabled_features", &set_vulkan_disabled_features);
  m.def("mixed_precision_dtype", &mixed_precision_dtype).def("supports", &supports);
  m.def("set_webgpu_tuning", &set_webgpu_tuning).def("set_cuda_matmul", &set_cuda_matmul);
  m.def("set_webgpu_default_limits", &set_webgpu_default_limits).def("reset_peak_bytes", &reset_peak_bytes);
  m.def("autocast_dtype", &autocast_dtype).def("set_autocast_dtype", &set_autocast_dtype, nb::arg().none());
  m.def("autocast_float8", [] { return static_cast<int>(autocast_float8()); });
  m.def("set_autocast_float8", [](std::uint8_t number) { set_autocast_float8(static_cast<Float8>(number)); });
  m.def("set_tf32", [](bool matmul, bool convolution) { set_tf32({matmul, convolution}); });
  m.def("set_kernel_cache", &set_kernel_cache).def("set_cuda_precompile", &set_cuda_precompile);
  m.def("set_python_path", &set_python_path);
  m.def("set_num_threads", &set_num_threads).def("num_threads", &num_threads);
  m.def("set_log_callback", &set_log_callback, nb::arg().none());
}

// A handler of the user's own is not run here: it might need the tensors that are being computed.
void check_for_interrupt() {
  if (PyGILState_GetThisThreadState() == nullptr ||
      (PyThread_get_thread_ident() != main_thread && !shutdown::is_unwelcome()))
    return;
  const nb::gil_scoped_acquire gil;
  if (shutdown::is_unwelcome()) shutdown::leave();
  const nb::module_ signal = nb::module_::import_("_signal");
  if (!signal.attr("getsignal")(SIGINT).is(signal.attr("default_int_handler")) || PyOS_InterruptOccurred() == 0) return;
  PyErr_SetNone(PyExc_KeyboardInterrupt);
  throw nb::python_error();
}

}  // namespace

Indices to_indices(const nb::tuple& items) {
  Indices indices;
  for (const nb::handle item : items) {
    if (item.is_none()) {
      indices.emplace_back(newaxis);
    } else if (item.is(nb::ellipsis())) {
      indices.emplace_back(ellipsis);
    } else if (nb::isinstance<Tensor>(item)) {
      indices.emplace_back(nb::cast<const Tensor&>(item));
    } else if (nb::isinstance<nb::slice>(item)) {
      std::array<Py_ssize_t, 3> parts{};
      if (PySlice_Unpack(item.ptr(), parts.data(), &parts[1], &parts[2]) != 0) throw nb::python_error();
      indices.emplace_back(Slice{parts[0], parts[1], parts[2]});
    } else {
      indices.emplace_back(PyNumber_AsSsize_t(item.ptr(), nullptr));
    }
  }
  return indices;
}

NB_MODULE(_core, m) {
  wait_for_threads_at_exit();
  nb::set_leak_warnings(false);  // Tensors in other modules' globals may outlive this one.
  main_thread = nb::cast<unsigned long>(nb::module_::import_("threading").attr("main_thread")().attr("ident"));
  set_interrupt_check(check_for_interrupt);
  Py_AtExit([] { set_interrupt_check(nullptr); });
  bind_errors();
  bind_types(m);
  bind_tensor(m);
  bind_runtime(m);
  bind_operations(m);
  bind_array_library(m);
  bind_matrix_functions(m);
  bind_autograd(m);
  bind_compile(m);
  bind_convolutional(m);
  bind_exchange(m);
  bind_fft(m);
  bind_layers(m);
  bind_linalg(m);
  bind_quant(m);
  bind_random(m);
  bind_special(m);
  bind_training(m);
  bind_alias(m);
  bind_sparse(m);
  bind_transformers(m);
  bind_sparse_solvers(m);
  bind_modules(m);
  bind_convolution_layers(m);
  bind_composite_layers(m);
}
