#include <atomic>
#include <csignal>
#include <cstdlib>
#include <frit/models/finetune.hpp>
#include <frit/runtime.hpp>

#ifdef FRIT_MPI_MODULE
#include <dlfcn.h>
#endif

#include "language_models.hpp"
#include "ranks.hpp"

namespace {

using frit::models::FinetuneOptions;
using frit::models::FinetunePlan;

// What a shell reports for a program that Ctrl-C has ended.
constexpr int interrupted_status = 130;

std::atomic<bool> is_interrupted = false;

// A second signal ends the program at once.
void note_interrupt(int number) {
  std::signal(number, SIG_DFL);
  is_interrupted = true;
}

std::optional<Rank> join_job() {
  const auto is_set = [](const char* variable) { return std::getenv(variable) != nullptr; };
  if (!is_set("OMPI_COMM_WORLD_SIZE") && !is_set("PMIX_RANK") && !is_set("PMI_RANK")) return std::nullopt;
#ifdef FRIT_MPI_MODULE
  void* const module = dlopen(FRIT_MPI_MODULE, RTLD_NOW | RTLD_GLOBAL);
  void* const function = module != nullptr ? dlsym(module, "frit_join_job") : nullptr;
  if (function == nullptr) throw frit::Error(std::string("training on several ranks needs Open MPI: ") + dlerror());
  Rank rank;
  reinterpret_cast<decltype(&frit_join_job)>(function)(rank);
  return rank;
#else
  throw frit::Error("training on several ranks needs a frit that is built with FRIT_BUILD_DISTRIBUTED");
#endif
}

void show_plan(const FinetunePlan& plan) {
  using std::to_string;
  show(to_string(plan.examples) + " examples in " + to_string(plan.rows) + " rows of " + to_string(plan.row_length) +
       " tokens, and " + to_string(plan.validation_examples) + " for validation\n");
  for (const std::string& label : plan.labels)
    show((&label == &plan.labels.front() ? "labels: " : ", ") + label + (&label == &plan.labels.back() ? "\n" : ""));
  if (plan.cut_examples > 0)
    show(to_string(plan.cut_examples) +
         " examples are longer than --max-length and lose their end; the first is on line " +
         to_string(plan.first_cut_line) + "\n");
  show("training " + to_string(plan.trained_parameters) + " parameters: " + to_string(plan.steps) + " steps of " +
       to_string(plan.batch_size) + " rows, " + to_string(plan.micro_batch_size) + " at a time" +
       (plan.gradient_checkpointing ? ", with gradient checkpointing\n" : "\n"));
  if (plan.resumes) show("going on from the checkpoint\n");
}

void show_metrics(const std::string& title, const frit::Metrics& metrics) {
  std::printf("%s", title.c_str());
  for (const char* name : {"loss", "accuracy", "val_loss", "val_accuracy"}) {
    if (metrics.contains(name)) std::printf("  %s %.4f", name, metrics.at(name));
  }
  show("\n");
}

struct Arguments {
  ModelArguments model;
  std::filesystem::path data;
  std::filesystem::path out;
  FinetuneOptions options;
  double gigabytes = 0;
};

void finetune(const Arguments& arguments, bool names_device) {
  const frit::llm::LoadOptions place = arguments.model.apply();
  const std::optional<Rank> rank = join_job();  // After `apply`, since ranks share the cores.
  FinetuneOptions options = arguments.options;
  const frit::Device device = rank && !names_device ? rank->device : place.device.value_or(frit::Device());
  options.device = device;
  options.dtype = place.dtype;
  options.download = place.download;
  if (rank) options.parallelize = rank->parallelize;
  if (arguments.gigabytes > 0) frit::set_memory_limit(device, static_cast<std::int64_t>(arguments.gigabytes * 1e9));
  const bool speaks = !rank || rank->number == 0;
  options.should_stop = [] { return is_interrupted.load(); };
  options.on_start = [&](const FinetunePlan& plan) {
    for (const int number : {SIGINT, SIGTERM}) std::signal(number, note_interrupt);
    if (speaks) show_plan(plan);
  };
  if (speaks) {
    options.on_log = [](const auto& report) { show_metrics("step " + std::to_string(report.step), report.metrics); };
    options.on_epoch = [](const auto& report) {
      show_metrics("epoch " + std::to_string(report.epoch), report.metrics);
    };
  }
  const bool is_done =
      !frit::models::finetune(arguments.model.name(), arguments.data, arguments.out, options).interrupted;
  if (speaks) show(is_done ? "saved to " + arguments.out.string() + "\n" : "stopped; repeat the command to go on\n");
  if (!is_done) throw CLI::RuntimeError(interrupted_status);
}

}  // namespace

void add_finetune(CLI::App& app) {
  const auto arguments = std::make_shared<Arguments>();
  FinetuneOptions& options = arguments->options;
  CLI::App& command = *app.add_subcommand("finetune", "Train a language model or a text classifier on your data");
  const auto add = [&](const char* name, auto& value, const char* help) {
    return command.add_option(name, value, help)->capture_default_str();
  };
  arguments->model.add_to(command, "HuggingFaceTB/SmolLM2-135M-Instruct",
                          "To compute in; by default 16 bits with tensor cores, else float32");
  command
      .add_option("--data", arguments->data, "JSON Lines of messages, prompt and completion, or text; or a CSV file")
      ->required();
  command.add_option("--out", arguments->out, "A new or empty folder, or that of a run to go on with")->required();
  CLI::Option* const full = command.add_flag("--full", options.full, "Train all weights, in place of a LoRA adapter");
  full->excludes(
      command.add_option("--bits", options.bits, "Hold the frozen weights quantized")->check(CLI::IsMember({4, 8})),
      add("--rank", options.lora.rank, "The adapter's rank"),
      command.add_option("--alpha", options.lora.alpha,
                         "The adapter's scale times its rank; by default twice the rank"),
      add("--dropout", options.lora.dropout, "Of the adapter's input"),
      command.add_option("--target-modules", options.lora.target_modules, "Such as q_proj,v_proj; by default all")
          ->delimiter(',')
          ->allow_extra_args(false),
      command.add_option("--modules-to-save", options.lora.modules_to_save, "Modules to train whole")
          ->delimiter(',')
          ->allow_extra_args(false));
  add("--epochs", options.epochs, "Passes over the data");
  command.add_option("--lr", options.lr, "The peak learning rate; by default 2e-4, or with --full 2e-5");
  add("--batch-size", options.batch_size, "Rows in a step, over all ranks");
  command.add_option("--max-length", options.max_length,
                     "Tokens in a row; by default the longest example's, up to 2048");
  add("--validation", options.validation, "The share of the examples to hold out");
  command.add_flag("!--no-shuffle", options.shuffle, "Keep the file's order, and hold out its last examples");
  add("--seed", options.seed, "Of the split, the order and new weights");
  command.add_option("--text-column", options.text_column, "By default 'text'");
  command.add_option("--label-column", options.label_column, "By default 'label'");
  command.add_option("--memory", arguments->gigabytes, "The most GB of the device to use")
      ->check(CLI::Range(1e-6, 1e6));
  command.add_option("--micro-batch-size", options.micro_batch_size, "Rows at a time; by default as many as fit");
  command.add_flag("--gradient-checkpointing,!--no-gradient-checkpointing", options.gradient_checkpointing,
                   "By default only if one row does not fit without it");
  add("--checkpoint-every", options.checkpoint_every, "Steps between checkpoints");
  add("--log-every", options.log_every, "Steps between reports");
  command.callback([arguments, &command] { finetune(*arguments, command.count("--device") > 0); });
}
