// Trains a GPT to predict the next byte of a text, and then lets it write.
#include <CLI/CLI.hpp>
#include <cstdio>
#include <fstream>
#include <numbers>
#include <set>

#include "interrupt.hpp"
#include "parallel_gpt.hpp"
#include "printable.hpp"
#include "ranks.hpp"
#include "stopwatch.hpp"

using namespace frit;

namespace {

constexpr std::int64_t byte_values = 256;

std::string read_file(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file || is_directory(path))
    throw FileError("cannot read '" + path.string() + "': it is missing, a folder, or not readable");
  return {std::istreambuf_iterator<char>(file), {}};
}

std::string read_manual() {
  const std::filesystem::path root = FRIT_SOURCE_DIR;
  std::string text = read_file(root / "README.md");
  for (const auto& page :
       std::set<std::filesystem::path>(std::filesystem::recursive_directory_iterator(root / "docs"), {})) {
    if (page.extension() == ".md" && page.parent_path().filename() != "reference") text += read_file(page);
  }
  return text;
}

// Rises over the first twentieth of the steps, or ten at least, and then falls along a cosine to a tenth.
double rate_factor(std::int64_t step, int steps) {
  const double progress = static_cast<double>(step) / steps;
  return std::min(static_cast<double>(step) / std::max(steps / 20, 10),
                  0.55 + 0.45 * std::cos(std::numbers::pi * progress));
}

struct Job {
  int steps = 300;
  std::optional<DType> dtype;
  std::string checkpoint;
  distributed::MeshShape mesh;
  bool shard = false;
  distributed::PipelineOptions pipeline;
};

// The trained weights, unless it was interrupted.
std::optional<StateDict> train(const gpt::Config& config, const Tensor& bytes, const Job& job) {
  const distributed::Mesh mesh(job.mesh);
  if (mesh.data.size() > config.batch)
    throw ValueError("the batch has fewer windows than there are data-parallel ranks");
  gpt::ParallelModel model(config, mesh);
  const distributed::Pipeline pipeline(model, model.stage(), mesh.pipeline, job.pipeline);
  if (job.shard) {
    distributed::fully_shard(model, mesh.data);
  } else {
    distributed::data_parallel(model, mesh.data);
  }

  const int steps = job.steps;
  const std::string& checkpoint = job.checkpoint;
  const std::int64_t length = std::min(config.context, bytes.numel() - 1);
  optim::AdamW optimizer(model.parameters(), {.lr = 0.5 / static_cast<double>(config.width), .betas = {0.9, 0.95}});
  optim::LambdaLR schedule(optimizer, [&](std::int64_t done) { return rate_factor(done + 1, steps); });
  std::int64_t tokens = 0;
  const auto predict = [&](nn::Module&, const data::Batch&) {
    tokens += config.batch * length;
    // Every rank draws the whole batch, so that the run does not depend on their number.
    const Tensor starts = randint(0, bytes.numel() - length, {config.batch, 1})[mesh.data.share_of(config.batch)];
    const Tensor positions = starts + arange(length);
    return BatchLoss{.loss = pipeline.loss(take(bytes, positions), take(bytes, positions + 1), gpt::loss_of),
                     .weight = static_cast<double>(starts.size(0))};
  };
  Stopwatch watch;
  const auto print_step = [&](const TrainingReport& report) {
    const double rate = static_cast<double>(std::exchange(tokens, 0)) / watch.lap();
    std::printf("step %d  loss %.5f  %.0f tokens/s\n", static_cast<int>(report.step), report.metrics.at("loss"), rate);
    std::fflush(stdout);
  };
  const int interval = std::max(steps / 20, 1);
  Trainer trainer(model, optimizer, predict,
                  {.autocast = job.dtype,
                   .max_grad_norm = 1,
                   .step_scheduler = &schedule,
                   .checkpoint = checkpoint,
                   .checkpoint_every = checkpoint.empty() ? 0 : interval,
                   .log_every = interval,
                   .on_log = print_step});
  const StopOnInterrupt guard(trainer);
  if (steps == 0 || !trainer.fit(steps).interrupted) return distributed::full_state_dict(model);
  keep_interrupted_run(trainer, "train_gpt", checkpoint);
  return std::nullopt;
}

// The window always has the same length, so one plan serves every byte; a causal model ignores the padding.
std::string write(gpt::Model& model, std::string text, std::int64_t window, int count) {
  constexpr double temperature = 0.7;
  const NoGrad guard;
  for (int i = 0; i < count; ++i) {
    const std::int64_t known = std::min(std::ssize(text), window);
    std::vector<std::uint8_t> recent(text.end() - known, text.end());
    recent.resize(window);
    const Tensor logits = model(asarray(recent, Shape{1, window}))[{0, known - 1, Slice{0, byte_values}}];
    text += static_cast<char>(argmax(logits / temperature - log(-log(rand({byte_values})))).item<int>());
  }
  return text;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::map<std::string, gpt::Config> sizes{{"small", gpt::small}, {"gpt2", gpt::gpt2}};
  const std::map<std::string, std::optional<DType>> dtypes{
      {"f32", {}}, {"bf16", bfloat16}, {"f16", float16}, {"float32", {}}, {"bfloat16", bfloat16}, {"float16", float16}};
  std::string device_name;
  std::string path;
  std::string size = "small";
  std::string dtype = "f32";
  Job job;
  int sample = 300;
  std::uint64_t seed = 0;
  CLI::App app("Trains a GPT on the bytes of a text.");
  app.add_option("--text", path, "Any file; by default frit's manual");
  app.add_option("--device", device_name, "cpu, cuda[:N], vulkan[:N] or webgpu[:N]; by default the best one present");
  app.add_option("--steps", job.steps, "Optimizer steps")->check(CLI::Range(0, 1000000000))->capture_default_str();
  app.add_option("--size", size, "Of the model")->check(CLI::IsMember({"small", "gpt2"}))->capture_default_str();
  app.add_option("--dtype", dtype, "Of the products; the weights stay f32. 'auto' is the device's fastest")
      ->check(CLI::IsMember({"auto", "f32", "bf16", "f16", "float32", "bfloat16", "float16"}))
      ->capture_default_str();
  app.add_option("--sample", sample, "Bytes to write at the end")->check(CLI::Range(0, 1000000))->capture_default_str();
  app.add_option("--checkpoint", job.checkpoint, "A file that is written now and then and on Ctrl-C, and gone on from");
  app.add_option("--seed", seed, "Of the weights, the batches and the sample")->capture_default_str();
  const CLI::Range positive(1, 1000000);
  app.add_option("--data-parallel", job.mesh.data, "Ranks that share a batch; by default all that are left")
      ->check(positive);
  app.add_option("--tensor-parallel", job.mesh.tensor, "Ranks that share each block")->check(positive);
  app.add_option("--pipeline-parallel", job.mesh.pipeline, "Stages that the blocks are dealt to")->check(positive);
  app.add_option("--micro-batches", job.pipeline.micro_batches, "By default four for each stage")->check(positive);
  app.add_flag("--shard", job.shard, "The data-parallel ranks each keep a piece of the weights and the optimizer");
  print_on_first_rank_only();
  CLI11_PARSE(app, argc, argv);

  const std::string text = app.count("--text") == 0 ? read_manual() : read_file(path);
  if (text.size() < 2) throw ValueError("'" + path + "' has fewer than two bytes, so there is nothing to predict");
  set_default_device(device_name.empty() ? distributed::local_device() : Device(device_name));
  const Tensor bytes = from_bytes(std::as_bytes(std::span(text)), {std::ssize(text)}, uint8);
  std::printf("training on %s with %zu bytes\n", to_string(default_device()).c_str(), text.size());

  manual_seed(seed);
  const gpt::Config& config = sizes.at(size);
  job.dtype = dtype == "auto" ? mixed_precision_dtype(default_device()) : dtypes.at(dtype);
  const std::optional<StateDict> weights = train(config, bytes, job);
  if (!weights) return interrupted_status;
  if (!is_first_rank()) return 0;
  gpt::Model model(config);
  model.load_state_dict(*weights);
  const std::int64_t window = std::min(gpt::small.context, std::ssize(text) - 1);
  std::printf("sample:\n%s\n", printable(write(model, text.substr(0, 1), window, sample)).c_str());
} catch (const std::exception& error) {
  std::fprintf(stderr, "train_gpt: %s\n", error.what());
  return 1;
}
