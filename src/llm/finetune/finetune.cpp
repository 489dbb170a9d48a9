#include "frit/models/finetune.hpp"

#include <cmath>

#include "core/stable_hash.hpp"
#include "frit/autocast.hpp"
#include "frit/autograd.hpp"
#include "frit/random.hpp"
#include "llm/finetune/memory_fit.hpp"
#include "llm/finetune/run_folder.hpp"
#include "llm/finetune/subject.hpp"
#include "llm/finetune/task.hpp"
#include "llm/folder.hpp"
#include "llm/json_fields.hpp"

namespace frit::models {
namespace {

namespace fs = std::filesystem;
using llm::Json;

constexpr std::int64_t usual_max_length = 2048;

void check(const FinetuneOptions& options) {
  const auto require = [](std::string_view name, std::int64_t value, std::int64_t least, std::int64_t most) {
    if (value < least || value > most)
      fail<ValueError>("finetune: ", name, " must be from ", least, " to ", most, ", not ", value);
  };
  require("epochs", options.epochs, 1, 1'000'000);
  require("batch_size", options.batch_size, 1, 65536);
  require("micro_batch_size", options.micro_batch_size.value_or(1), 1, 65536);
  require("max_length", options.max_length.value_or(4), 4, 1 << 20);
  require("checkpoint_every", options.checkpoint_every, 0, INT32_MAX);
  require("log_every", options.log_every, 1, INT32_MAX);
  if (options.lr && (!std::isfinite(*options.lr) || *options.lr <= 0))
    fail<ValueError>("finetune: lr must be a positive number, not ", *options.lr);
  if (std::isnan(options.validation) || options.validation < 0 || options.validation >= 1)
    fail<ValueError>("finetune: validation must be at least 0 and below 1, not ", options.validation);
  if (options.bits && options.full) fail<ValueError>("finetune: quantized weights are frozen, so bits excludes full");
  if (options.bits && options.bits != 4 && options.bits != 8)
    fail<ValueError>("finetune: bits must be 4 or 8, not ", *options.bits);
  if (options.dtype && options.dtype != float32 && options.dtype != bfloat16 && options.dtype != float16)
    fail<DTypeError>("finetune: it computes in float32, bfloat16 or float16, not in ", *options.dtype);
}

double peak_rate(const FinetuneOptions& options) { return options.lr.value_or(options.full ? 2e-5 : 2e-4); }

// What a run must share with the one that it goes on from.
Json settings_of(const std::string& model, const fs::path& data, const FinetuneOptions& options) {
  const LoraOptions& lora = options.lora;
  return {{"model", model},
          {"data's checksum", stable_hash(llm::read_text_file(data))},
          {"rank", lora.rank},
          {"alpha", lora.alpha.value_or(2 * lora.rank)},
          {"dropout", lora.dropout},
          {"target_modules", lora.target_modules},
          {"modules_to_save", lora.modules_to_save},
          {"bits", options.bits ? Json(*options.bits) : Json()},
          {"full", options.full},
          {"epochs", options.epochs},
          {"lr", peak_rate(options)},
          {"batch_size", options.batch_size},
          {"max_length", options.max_length ? Json(*options.max_length) : Json()},
          {"validation", options.validation},
          {"shuffle", options.shuffle},
          {"seed", options.seed},
          {"text_column", options.text_column},
          {"label_column", options.label_column}};
}

std::unique_ptr<Task> read_task(const Subject& subject, const fs::path& data, const FinetuneOptions& options) {
  const llm::Tokenizer tokenizer(subject.files().tokenizer);
  const std::int64_t most = subject.max_length();
  if (options.max_length && *options.max_length > most)
    fail<ValueError>("finetune: max_length is ", *options.max_length, ", and the model takes ", most, " tokens");
  const TaskSource source{data, tokenizer, options.max_length.value_or(std::min(most, usual_max_length)), options};
  return subject.is_language_model() ? language_task(source, llm::read_end_tokens(subject.files().base))
                                     : classification_task(source, subject.known_labels());
}

// It rises for the first twentieth of the steps, and then falls towards 0, both in a straight line.
double rate_factor(std::int64_t step, std::int64_t steps) {
  const std::int64_t rising = steps / 20;
  return step < rising ? static_cast<double>(step + 1) / static_cast<double>(rising + 1)
                       : static_cast<double>(steps - step) / static_cast<double>(steps - rising);
}

class Run {
 public:
  Run(const std::string& model, const fs::path& data, const fs::path& out, const FinetuneOptions& options)
      : options_(options),
        device_(options.device.value_or(default_device())),
        dtype_(options.dtype.value_or(mixed_precision_dtype(device_).value_or(float32))),
        out_(out),
        folder_(out),
        settings_(settings_of(lasting_name(model), data, options)),
        earlier_(folder_.has_checkpoint() ? std::optional(folder_.resume(settings_)) : std::nullopt),
        subject_(model, options),
        task_(read_task(subject_, data, options)),
        plan_(task_->plan) {
    manual_seed(options.seed);
    subject_.load(plan_.labels, device_, dtype_);
    if (options.parallelize) options.parallelize(subject_.trained());
    trained_ = subject_.trained().parameters();
    std::erase_if(trained_, [](const Parameter& variable) { return !variable.requires_grad(); });
    if (const auto placement = autograd::placement_of(trained_[0])) world_ = placement->world;
    finish_plan();
  }

  FitResult train() {
    // The ranks have been through `finish_plan` together, so none still looks at the folder.
    settings_["accumulate"] = accumulate();
    if (rank() == 0 && !earlier_) folder_.begin(settings_);
    if (options_.on_start) options_.on_start(plan_);
    optim::AdamW optimizer(trained_, {.lr = peak_rate(options_), .weight_decay = 0});
    optim::LambdaLR schedule(optimizer, [&](std::int64_t step) { return rate_factor(step, plan_.steps); });
    std::optional<Trainer> trainer;
    const auto loss = [&](nn::Module& trained, const data::Batch& batch) {
      if (options_.should_stop && options_.should_stop()) trainer.value().stop();
      return loss_of(std::any_cast<const std::vector<std::int64_t>&>(batch.extra), plan_.micro_batch_size,
                     trained.training());
    };
    trainer.emplace(subject_.trained(), optimizer, loss, trainer_options(schedule));
    data::DataLoader training = loader(0, plan_.rows, options_.shuffle);
    data::DataLoader validation = loader(plan_.rows, task_->validation_rows, false);
    FitResult result;
    try {
      result = task_->validation_rows > 0 ? trainer->fit(training, validation) : trainer->fit(training);
    } catch (const Error&) {
      throw;
    } catch (...) {  // The caller's own, such as Python's KeyboardInterrupt. One rank cannot save alone.
      if (!world_) trainer->save_checkpoint(folder_.checkpoint());
      throw;
    }
    if (result.interrupted || rank() != 0) return result;
    subject_.save(out_);
    folder_.finish();
    return result;
  }

 private:
  [[nodiscard]] int rank() const { return world_ ? world_->rank() : 0; }
  [[nodiscard]] int ranks() const { return world_ ? world_->size() : 1; }
  [[nodiscard]] std::int64_t accumulate() const { return plan_.batch_size / ranks() / plan_.micro_batch_size; }
  [[nodiscard]] std::optional<DType> narrow_dtype() const {
    return dtype_ == float32 ? std::nullopt : std::optional(dtype_);
  }

  BatchLoss loss_of(std::span<const std::int64_t> rows, std::int64_t size, bool training) {
    Model& model = subject_.model();
    if (model.training() != training) model.train(training);
    return task_->loss(model, trained_, rows, size);
  }

  void finish_plan() {
    const std::int64_t own_rows = (std::min(options_.batch_size, plan_.rows) + ranks() - 1) / ranks();
    FitRequest request{own_rows, plan_.row_length, options_.micro_batch_size, options_.gradient_checkpointing,
                       trained_, world_.get()};
    plan_.batch_size = own_rows * ranks();
    if (earlier_) {  // The checkpoint counts its place in these parts of a step.
      const std::int64_t parts = earlier_->integer("accumulate", 1);
      if (own_rows % parts != 0)
        fail<ValueError>("finetune: the unfinished run has steps of ", parts, " parts, which ", ranks(),
                         " ranks cannot share evenly; go on with as many ranks as before");
      request.micro_batch_size = own_rows / parts;
    }
    const MemoryFit fit = fit_to_memory(request, [&](const MemoryFit& trial) {
      subject_.model().set_gradient_checkpointing(trial.gradient_checkpointing);
      const GradMode gradients(true);
      const Autocast precision(narrow_dtype());
      return loss_of({&task_->longest_row, 1}, trial.micro_batch_size, true).loss;
    });
    subject_.model().set_gradient_checkpointing(fit.gradient_checkpointing);
    manual_seed(options_.seed + 1);  // However many trials have drawn numbers.
    plan_.micro_batch_size = fit.micro_batch_size;
    plan_.gradient_checkpointing = fit.gradient_checkpointing;
    plan_.steps = options_.epochs * ((plan_.rows + plan_.batch_size - 1) / plan_.batch_size);
    plan_.resumes = earlier_.has_value();
    for (const Parameter& variable : trained_) plan_.trained_parameters += variable.value().numel();
  }

  [[nodiscard]] data::DataLoader loader(std::int64_t first, std::int64_t count, bool shuffles) const {
    return data::DataLoader(numbers_dataset(first, count), {.batch_size = plan_.micro_batch_size * ranks(),
                                                            .shuffle = shuffles,
                                                            .seed = options_.seed,
                                                            .num_shards = ranks(),
                                                            .shard = rank()});
  }

  [[nodiscard]] TrainerOptions trainer_options(optim::LRScheduler& schedule) const {
    const auto on_log = [this](const TrainingReport& report) {
      if (!std::isfinite(report.metrics.at("loss")))
        fail<ValueError>("finetune: the loss is ", report.metrics.at("loss"), " by step ", report.step, "; lower lr",
                         dtype_ == float16 ? ", or compute in float32" : "");
      if (options_.on_log) options_.on_log(report);
    };
    return {.epochs = options_.epochs,
            .accumulate = accumulate(),
            .autocast = narrow_dtype(),
            .max_grad_norm = 1,
            .step_scheduler = &schedule,
            .checkpoint = folder_.checkpoint(),
            .checkpoint_every = options_.checkpoint_every,
            .log_every = options_.log_every,
            .progress = options_.progress,
            .on_log = on_log,
            .on_epoch = options_.on_epoch};
  }

  const FinetuneOptions& options_;
  Device device_;
  DType dtype_;
  fs::path out_;
  RunFolder folder_;
  Json settings_;
  std::optional<Config> earlier_;  // The settings of the run that this one goes on with.
  Subject subject_;
  std::unique_ptr<Task> task_;
  FinetunePlan plan_;
  std::vector<Parameter> trained_;
  std::shared_ptr<const autograd::Ranks> world_;
};

}  // namespace

FitResult finetune(const std::string& model, const fs::path& data, const fs::path& out,
                   const FinetuneOptions& options) {
  check(options);
  return Run(model, data, out, options).train();
}

}  // namespace frit::models
