#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>

#include <frit/alias.hpp>
#include <frit/frit.hpp>

#include "casters.hpp"

using namespace frit;

void bind_data(nb::module_& m);
void bind_optimizers(nb::module_& m);
void bind_trainer(nb::module_& m);
void bind_weights(nb::module_& m);

namespace {

void bind_variables(nb::module_& m) {
  nb::class_<Parameter>(m, "Variable")
      .def(nb::init<const Tensor&, bool>())
      .def_static("stand_in", &detail::Alias::stand_in)
      .def("value", &Parameter::value)
      .def("assign", &Parameter::assign, Waits())
      .def("set_requires_grad", &Parameter::set_requires_grad)
      .def("move", nb::overload_cast<Device>(&Parameter::move_to, nb::const_), Waits())
      .def("cast", nb::overload_cast<DType>(&Parameter::move_to, nb::const_));
  m.def("state_dict", &state_dict);
  m.def(
      "load_state_dict",
      [](const NamedParameters& variables, const StateDict& state, bool strict) {
        const UnmatchedKeys keys = load_state_dict(variables, state, {strict});
        return std::pair(keys.missing, keys.unexpected);
      },
      Waits());

  // Python's layers take their variables from the C++ ones, and with them their checks and initialisation.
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

}  // namespace

void bind_training(nb::module_& m) {
  bind_variables(m);
  bind_optimizers(m);
  bind_trainer(m);
  bind_weights(m);
  bind_gradient_tools(m);
  bind_profile(m);
  m.def("read_idx", &read_idx, Waits());
  bind_data(m);
}
