#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>

#include <frit/progress.hpp>
#include <frit/tensorboard.hpp>
#include <frit/trainer.hpp>

#include "batches.hpp"

using namespace frit;
using data::DataLoader;
using std::filesystem::path;

namespace {

using LossFunction =
    std::function<std::tuple<Tensor, StateDict, std::optional<double>>(std::optional<nb::tuple>, bool)>;
using Reporter = std::function<void(bool, std::int64_t, std::int64_t, const Metrics&)>;

void bind_options(nb::module_& m) {
  const auto any = nb::arg().none();
  nb::class_<TrainerOptions>(m, "TrainerOptions")
      .def(
          "__init__",
          [](TrainerOptions* self, std::int64_t epochs, std::int64_t accumulate, std::optional<DType> autocast,
             std::optional<double> max_norm, optim::LRScheduler* each_step, optim::LRScheduler* each_epoch,
             const std::string& monitor, int mode, double min_delta, std::optional<std::int64_t> patience,
             const path& best_weights, const path& checkpoint, std::int64_t checkpoint_every, std::int64_t log_every,
             const path& log_dir, bool progress, const Reporter& reporter, bool reports_logs, bool reports_epochs) {
            new (self) TrainerOptions{epochs,           accumulate, autocast,     max_norm,
                                      each_step,        each_epoch, monitor,      static_cast<optim::Mode>(mode),
                                      min_delta,        patience,   best_weights, checkpoint,
                                      checkpoint_every, log_every,  log_dir,      progress};
            const auto callback = [&](bool is_epoch) {
              return [reporter, is_epoch](const TrainingReport& report) {
                reporter(is_epoch, report.epoch, report.step, report.metrics);
              };
            };
            if (reports_logs) self->on_log = callback(false);
            if (reports_epochs) self->on_epoch = callback(true);
          },
          nb::arg(), nb::arg(), any, any, any, any, nb::arg(), nb::arg(), nb::arg(), any, nb::arg(), nb::arg(),
          nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg());
}

void bind_monitoring(nb::module_& m) {
  nb::class_<SummaryWriter>(m, "SummaryWriter")
      .def(
          "__init__",
          [](SummaryWriter* self, const path& folder, std::optional<std::int64_t> purge) {
            new (self) SummaryWriter(folder, {purge});
          },
          nb::arg(), nb::arg().none())
      .def("add_scalar", &SummaryWriter::add_scalar, Waits());
  nb::class_<ProgressBar>(m, "ProgressBar")
      .def("__init__",
           [](ProgressBar* self, const std::string& label, std::int64_t total, const std::string& unit,
              std::int64_t initial, bool enabled) { new (self) ProgressBar(label, total, {unit, initial, enabled}); })
      .def("update", &ProgressBar::update)
      .def("set_note", &ProgressBar::set_note)
      .def("clear", &ProgressBar::clear);
}

}  // namespace

void bind_trainer(nb::module_& m) {
  bind_options(m);
  bind_monitoring(m);
  nb::class_<FitResult>(m, "FitResult").def("fields", [](const FitResult& result) {
    return nb::make_tuple(result.history, result.best_epoch, result.steps, result.stopped_early, result.interrupted);
  });
  nb::class_<Trainer>(m, "Trainer")
      .def(
          "__init__",
          [](Trainer* self, nn::Module& model, optim::Optimizer& optimizer, const LossFunction& function,
             const TrainerOptions& options) {
            const auto loss = [function](nn::Module& shown, const data::Batch& batch) {
              const nb::gil_scoped_acquire gil;
              const bool is_batch = batch.inputs.defined() || batch.extra.has_value();
              auto [value, metrics, weight] =
                  function(is_batch ? std::optional(packed(batch)) : std::nullopt, shown.training());
              return BatchLoss{value, std::move(metrics), weight};
            };
            new (self) Trainer(model, optimizer, loss, options);
          },
          nb::keep_alive<1, 2>(), nb::keep_alive<1, 3>())
      .def("fit", nb::overload_cast<DataLoader&>(&Trainer::fit), Waits())
      .def("fit", nb::overload_cast<DataLoader&, DataLoader&>(&Trainer::fit), Waits())
      .def("fit", nb::overload_cast<std::int64_t>(&Trainer::fit), Waits())
      .def("fit", nb::overload_cast<std::int64_t, DataLoader&>(&Trainer::fit), Waits())
      .def("evaluate", &Trainer::evaluate, Waits())
      .def("stop", &Trainer::stop)
      .def("save_checkpoint", &Trainer::save_checkpoint, Waits())
      .def("load_checkpoint", &Trainer::load_checkpoint, Waits());
}
