#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>

#include <nanobind/stl/string_view.h>
#include <nanobind/stl/unique_ptr.h>
#include <frit/lr_scheduler.hpp>
#include <frit/runtime.hpp>

#include "casters.hpp"

using namespace frit;
using namespace frit::optim;

namespace {

using Parameters = std::vector<Parameter>;
using Numbers = std::vector<double>;

// Shows schedules and the trainer an optimizer that is written in Python.
class PythonOptimizer final : public Optimizer {
 public:
  PythonOptimizer(Parameters params, Hyperparameters defaults, std::function<void()> step,
                  std::function<StateDict()> save, std::function<void(const StateDict&)> load)
      : Optimizer(std::move(params), std::move(defaults)),
        step_(std::move(step)),
        save_(std::move(save)),
        load_(std::move(load)) {}

  void step_unless(const Tensor& skip) override {
    if (!skip.defined() || !skip.item<bool>()) step_();
    eval();
  }
  [[nodiscard]] StateDict state_dict() const override { return save_(); }
  void load_state_dict(const StateDict& state) override { load_(state); }

 protected:
  void update(Update&, const Hyperparameters&) override {}

 private:
  std::function<void()> step_;
  std::function<StateDict()> save_;
  std::function<void(const StateDict&)> load_;
};

void bind_schedules(nb::module_& m) {
  using KeepsOptimizer = nb::keep_alive<1, 2>;
  nb::class_<LRScheduler>(m, "LRScheduler")
      .def("step", &LRScheduler::step)
      .def("last_epoch", &LRScheduler::last_epoch)
      .def("get_last_lr", &LRScheduler::get_last_lr)
      .def("state_dict", &LRScheduler::state_dict)
      .def("load_state_dict", &LRScheduler::load_state_dict);
  nb::class_<StepLR, LRScheduler>(m, "StepLR").def(nb::init<Optimizer&, std::int64_t, double>(), KeepsOptimizer());
  nb::class_<CosineAnnealingLR, LRScheduler>(m, "CosineAnnealingLR")
      .def(nb::init<Optimizer&, std::int64_t, double>(), KeepsOptimizer());
  nb::class_<LambdaLR, LRScheduler>(m, "LambdaLR")
      .def(nb::init<Optimizer&, std::vector<LambdaLR::Factor>>(), KeepsOptimizer());
  nb::class_<LinearLR, LRScheduler>(m, "LinearLR")
      .def(
          "__init__",
          [](LinearLR* self, Optimizer& optimizer, double start, double end, std::int64_t steps) {
            new (self) LinearLR(optimizer, {start, end, steps});
          },
          KeepsOptimizer());
  nb::class_<OneCycleLR, LRScheduler>(m, "OneCycleLR")
      .def(
          "__init__",
          [](OneCycleLR* self, Optimizer& optimizer, const Numbers& peak, std::int64_t steps, double rise, int anneal,
             bool cycles, const Numbers& low, const Numbers& high, double first, double last, bool three_phase) {
            new (self) OneCycleLR(optimizer, peak, steps,
                                  {rise, static_cast<Anneal>(anneal), cycles, low, high, first, last, three_phase});
          },
          KeepsOptimizer());
  nb::class_<ReduceLROnPlateau, LRScheduler>(m, "ReduceLROnPlateau")
      .def(
          "__init__",
          [](ReduceLROnPlateau* self, Optimizer& optimizer, int mode, double factor, std::int64_t patience,
             double threshold, int scale, std::int64_t cooldown, const Numbers& least, double eps) {
            new (self) ReduceLROnPlateau(optimizer, {static_cast<Mode>(mode), factor, patience, threshold,
                                                     static_cast<ThresholdMode>(scale), cooldown, least, eps});
          },
          KeepsOptimizer())
      .def("judge", [](ReduceLROnPlateau& schedule, double metric) { schedule.step(metric); });
  nb::class_<SequentialLR, LRScheduler>(m, "SequentialLR")
      .def(
          "__init__",
          [](SequentialLR* self, Optimizer& optimizer, const std::vector<LRScheduler*>& given,
             const std::vector<std::int64_t>& milestones) {
            std::vector<std::reference_wrapper<LRScheduler>> parts;
            parts.reserve(given.size());
            for (LRScheduler* part : given) parts.emplace_back(*part);
            new (self) SequentialLR(optimizer, parts, milestones);
          },
          KeepsOptimizer(), nb::keep_alive<1, 3>());
}

}  // namespace

void bind_optimizers(nb::module_& m) {
  nb::class_<Optimizer>(m, "Optimizer")
      .def("step", &Optimizer::step, Waits())
      .def("state", &Optimizer::state)
      .def("state_dict", &Optimizer::state_dict)
      .def("load_state_dict", &Optimizer::load_state_dict, Waits())
      .def("settings",
           [](const Optimizer& optimizer) {
             std::vector<Hyperparameters> all;
             for (const ParamGroup& group : optimizer.param_groups()) all.push_back(group.options);
             return all;
           })
      .def("clear_groups", [](Optimizer& optimizer) { optimizer.param_groups().clear(); })
      .def("add_group", [](Optimizer& optimizer, const Parameters& params, const Hyperparameters& options) {
        optimizer.add_param_group({params, options});
      });
  m.def("built_in_optimizer", &detail::built_in_optimizer);
  nb::class_<PythonOptimizer, Optimizer>(m, "PythonOptimizer")
      .def(nb::init<Parameters, Hyperparameters, std::function<void()>, std::function<StateDict()>,
                    std::function<void(const StateDict&)>>());
  bind_schedules(m);
}
