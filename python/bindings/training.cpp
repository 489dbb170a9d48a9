#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>

#include <frit/frit.hpp>

#include "casters.hpp"

using namespace frit;

namespace {

void bind_cells(nb::module_& m) {
  nb::class_<Parameter>(m, "Cell")
      .def(nb::init<const Tensor&, bool>())
      .def("value", &Parameter::value)
      .def("assign", &Parameter::assign, Waits())
      .def("set_requires_grad", &Parameter::set_requires_grad)
      .def("move", nb::overload_cast<Device>(&Parameter::move_to, nb::const_), Waits())
      .def("cast", nb::overload_cast<DType>(&Parameter::move_to, nb::const_));
  m.def("state_dict", &state_dict);
  m.def(
      "load_state_dict",
      [](const NamedParameters& cells, const StateDict& state, bool strict) {
        const UnmatchedKeys keys = load_state_dict(cells, state, {strict});
        return std::pair(keys.missing, keys.unexpected);
      },
      Waits());

  // Python's layers take their cells from the C++ ones, and with them their checks and initialisation.
  m.def("linear_cells", [](std::int64_t in, std::int64_t out, bool bias, const TensorOptions& options) {
    return nn::Linear(in, out, {bias, options.dtype, options.device}).parameters();
  });
  m.def("conv2d_cells", [](std::int64_t in, std::int64_t out, const Size2d& window, std::int64_t groups, bool bias,
                           const TensorOptions& options) {
    return nn::Conv2d(in, out, window,
                      {.groups = groups, .bias = bias, .dtype = options.dtype, .device = options.device})
        .parameters();
  });
}

template <class Kind, class Options>
void bind_adam(nb::module_& m, const char* name) {
  nb::class_<Kind, optim::Optimizer>(m, name).def(
      "__init__", [](Kind* self, const std::vector<Parameter>& params, double lr, double beta1, double beta2,
                     double eps, double decay) { new (self) Kind(params, Options{lr, {beta1, beta2}, eps, decay}); });
}

void bind_optimizers(nb::module_& m) {
  nb::class_<optim::Optimizer>(m, "Optimizer")
      .def("step", &optim::Optimizer::step, Waits())
      .def("state", &optim::Optimizer::state)
      .def("clear_groups", [](optim::Optimizer& optimizer) { optimizer.param_groups().clear(); })
      .def("add_group", [](optim::Optimizer& optimizer, const std::vector<Parameter>& params,
                           const optim::Hyperparameters& options) { optimizer.add_param_group({params, options}); });
  nb::class_<optim::SGD, optim::Optimizer>(m, "SGD").def(
      "__init__",
      [](optim::SGD* self, const std::vector<Parameter>& params, double lr, double momentum, double dampening,
         double decay, bool nesterov) { new (self) optim::SGD(params, {lr, momentum, dampening, decay, nesterov}); });
  bind_adam<optim::Adam, optim::AdamOptions>(m, "Adam");
  bind_adam<optim::AdamW, optim::AdamWOptions>(m, "AdamW");
}

void bind_gradient_tools(nb::module_& m) {
  using optim::GradScaler;
  m.def("clip_grad_norm", &optim::clip_grad_norm, Waits());
  nb::class_<GradScaler>(m, "GradScaler")
      .def("__init__", [](GradScaler* self, double scale, double growth, double backoff, std::int64_t interval,
                          bool enabled) { new (self) GradScaler({scale, growth, backoff, interval, enabled}); })
      .def("scale", &GradScaler::scale, Waits())
      .def("unscale", &GradScaler::unscale, Waits())
      .def("step", &GradScaler::step, Waits())
      .def("update", &GradScaler::update, Waits())
      .def("overflowed", [](const GradScaler& scaler,
                            const optim::Optimizer& optimizer) { return or_none(scaler.overflowed(optimizer)); })
      .def("get_scale", &GradScaler::get_scale, Waits())
      .def("state_dict", &GradScaler::state_dict)
      .def("load_state_dict", &GradScaler::load_state_dict);
}

void bind_profile(nb::module_& m) {
  nb::class_<Profile>(m, "Profile")
      .def(nb::init<>())
      .def("start", &Profile::start, Waits())
      .def("stop", &Profile::stop, Waits())
      .def("table", &Profile::table)
      .def("save_trace", &Profile::save_trace, Waits())
      .def("kernels", [](const Profile& profile) {
        nb::list all;
        for (const KernelTime& kernel : profile.kernels())
          all.append(nb::make_tuple(kernel.name, kernel.device, kernel.calls, kernel.seconds));
        return all;
      });
}

void bind_data(nb::module_& m) {
  using data::DataLoader;
  nb::class_<DataLoader::Iterator>(m, "Epoch")
      .def(
          "next",
          [](DataLoader::Iterator& position) -> std::optional<std::pair<Tensor, Tensor>> {
            if (position == DataLoader::end()) return std::nullopt;
            const data::Batch batch = *position;
            ++position;
            return std::pair(batch.inputs, batch.targets);
          },
          Waits());
  nb::class_<DataLoader>(m, "DataLoader")
      .def(
          "__init__",
          [](DataLoader* self, const Tensor& inputs, const Tensor& targets, std::int64_t batch_size, bool shuffle,
             bool drop_last, std::optional<Device> device, std::optional<std::uint64_t> seed) {
            new (self) DataLoader({inputs, targets}, {batch_size, shuffle, drop_last, device, seed});
          },
          nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none())
      .def("size", &DataLoader::size)
      .def("begin", &DataLoader::begin, nb::keep_alive<0, 1>());
  m.def("save", &save, Waits()).def("load", &load, Waits()).def("read_idx", &read_idx, Waits());
}

}  // namespace

void bind_training(nb::module_& m) {
  bind_cells(m);
  bind_optimizers(m);
  bind_gradient_tools(m);
  bind_profile(m);
  bind_data(m);
}
