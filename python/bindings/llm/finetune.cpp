// `frit.models.Adapter` and `frit.models.finetune`.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>

#include <frit/models/finetune.hpp>
#include <frit/nn/summary.hpp>
#include <frit/ops/creation.hpp>
#include <future>

#include "../casters.hpp"
#include "shared.hpp"

using namespace frit;
using namespace frit::models;

namespace {

// A C++ model that shares a Python model's variables, so that an adapter can be made for it.
class Twin final : nn::MemberVisitor {
 public:
  static std::unique_ptr<Model> of(const std::string& config, std::map<std::string, Parameter> variables) {
    Twin twin(std::move(variables));
    std::unique_ptr<Model> model;
    // On a thread of its own, so that the caller's random sequence sees nothing of it.
    std::async(std::launch::async, frit::detail::rehearse, [&] {
      model = models::create(config);
      model->visit_members(twin);
    }).get();
    return model;
  }

 private:
  explicit Twin(std::map<std::string, Parameter> variables) : variables_(std::move(variables)) {}

  void visit(std::string_view name, Parameter& parameter) override {
    if (!parameter.defined()) return;
    const auto found = variables_.find(prefix_ + std::string(name));
    if (found != variables_.end()) {
      parameter = found->second;
      return;
    }
    // Of a quantized weight, an adapter needs only the shape and the device, and to see that it is no float.
    for (const char* codes : {"codes", "table.codes"}) {
      if (!variables_.contains(prefix_ + codes)) continue;
      parameter = Parameter(zeros(parameter.shape(), {int32, variables_.at(prefix_ + codes).device()}), false);
      return;
    }
    throw ValueError("Adapter: the model has been changed, and has no " + prefix_ + std::string(name));
  }
  void visit(std::string_view name, nn::Buffer& buffer) override { visit(name, static_cast<Parameter&>(buffer)); }
  void visit(std::string_view name, nn::Module& child) override {
    const std::string outer = std::exchange(prefix_, prefix_ + std::string(name) + ".");
    child.visit_members(*this);
    prefix_ = outer;
  }

  std::map<std::string, Parameter> variables_;
  std::string prefix_;
};

void bind_adapter(nb::module_& m) {
  using Names = std::vector<std::string>;
  using Variables = std::map<std::string, Parameter>;
  nb::class_<LoraOptions>(m, "LoraOptions")
      .def(nb::init<std::int64_t, std::optional<double>, double, Names, Names>(), nb::arg(), nb::arg().none(),
           nb::arg(), nb::arg(), nb::arg());
  nb::class_<Adapter>(m, "Adapter")
      .def("__init__",
           [](Adapter* self, const std::string& config, Variables variables, const LoraOptions& options) {
             new (self) Adapter(*Twin::of(config, std::move(variables)), options);
           })
      .def_static("load",
                  [](const std::string& config, Variables variables, const std::filesystem::path& folder) {
                    return Adapter::load(*Twin::of(config, std::move(variables)), folder);
                  })
      .def("save", &Adapter::save, nb::arg(), nb::arg(), nb::arg().none(), Waits())
      .def("layers", &Adapter::layers)
      .def("adapt", &Adapter::adapt)
      .def("variables", [](const Adapter& adapter) { return adapter.named_parameters(); });
}

using Reporter = std::function<void(std::int64_t, std::int64_t, const Metrics&)>;

auto reporting_to(const Reporter& reporter) {
  return [reporter](const TrainingReport& report) { reporter(report.epoch, report.step, report.metrics); };
}

void bind_options(nb::module_& m) {
  using Options = FinetuneOptions;
  const auto any = nb::arg().none();
  nb::class_<Options>(m, "FinetuneOptions")
      .def("__init__",
           [](Options* self, const std::string& revision, bool offline, bool progress) {
             new (self) Options{.progress = progress, .download = download_options(revision, offline, progress)};
           })
      .def_rw("lora", &Options::lora)
      .def_rw("bits", &Options::bits, any)
      .def_rw("full", &Options::full)
      .def_rw("epochs", &Options::epochs)
      .def_rw("lr", &Options::lr, any)
      .def_rw("batch_size", &Options::batch_size)
      .def_rw("max_length", &Options::max_length, any)
      .def_rw("validation", &Options::validation)
      .def_rw("shuffle", &Options::shuffle)
      .def_rw("seed", &Options::seed)
      .def_rw("text_column", &Options::text_column)
      .def_rw("label_column", &Options::label_column)
      .def_rw("device", &Options::device, any)
      .def_rw("dtype", &Options::dtype, any)
      .def_rw("micro_batch_size", &Options::micro_batch_size, any)
      .def_rw("gradient_checkpointing", &Options::gradient_checkpointing, any)
      .def_rw("checkpoint_every", &Options::checkpoint_every)
      .def_rw("log_every", &Options::log_every);
}

}  // namespace

void bind_finetuning(nb::module_& m) {
  bind_adapter(m);
  bind_options(m);
  m.def("finetune", [](const std::string& model, const std::filesystem::path& data, const std::filesystem::path& out,
                       FinetuneOptions options, const std::function<void(nb::tuple)>& on_start, const Reporter& on_log,
                       const Reporter& on_epoch, std::function<bool()> should_stop,
                       const std::function<void(NamedParameters)>& parallelize) {
    options.on_start = [&](const FinetunePlan& plan) {
      const nb::gil_scoped_acquire running;
      on_start(nb::make_tuple(plan.examples, plan.validation_examples, plan.cut_examples, plan.first_cut_line,
                              plan.rows, plan.row_length, plan.batch_size, plan.micro_batch_size,
                              plan.gradient_checkpointing, plan.trained_parameters, plan.steps, plan.resumes,
                              plan.labels));
    };
    options.on_log = reporting_to(on_log);
    options.on_epoch = reporting_to(on_epoch);
    options.should_stop = std::move(should_stop);
    options.parallelize = [&](nn::Module& trained) { parallelize(trained.named_parameters()); };
    const Waiting waiting;
    return finetune(model, data, out, options);
  });
}
