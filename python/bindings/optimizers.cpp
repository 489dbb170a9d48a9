#include <nanobind/stl/map.h>

#include <frit/optim.hpp>

#include "casters.hpp"

using namespace frit;
using namespace frit::optim;

namespace {

using Parameters = std::vector<Parameter>;

template <class Kind, class Options>
void bind_adam(nb::module_& m, const char* name) {
  nb::class_<Kind, Optimizer>(m, name).def(
      "__init__", [](Kind* self, const Parameters& params, double lr, double beta1, double beta2, double eps,
                     double decay) { new (self) Kind(params, Options{lr, {beta1, beta2}, eps, decay}); });
}

}  // namespace

void bind_optimizers(nb::module_& m) {
  nb::class_<Optimizer>(m, "Optimizer")
      .def("step", &Optimizer::step, Waits())
      .def("state", &Optimizer::state)
      .def("clear_groups", [](Optimizer& optimizer) { optimizer.param_groups().clear(); })
      .def("add_group", [](Optimizer& optimizer, const Parameters& params, const Hyperparameters& options) {
        optimizer.add_param_group({params, options});
      });
  nb::class_<SGD, Optimizer>(m, "SGD").def(
      "__init__", [](SGD* self, const Parameters& params, double lr, double momentum, double dampening, double decay,
                     bool nesterov) { new (self) SGD(params, {lr, momentum, dampening, decay, nesterov}); });
  bind_adam<Adam, AdamOptions>(m, "Adam");
  bind_adam<AdamW, AdamWOptions>(m, "AdamW");
}
