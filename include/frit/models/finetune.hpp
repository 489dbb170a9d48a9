#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "frit/models/adapter.hpp"
#include "frit/trainer.hpp"

namespace frit::models {

/// How a run is going to train, once it has read the data and measured the device's memory.
struct FinetunePlan {
  std::int64_t examples = 0;  ///< To train on.
  std::int64_t validation_examples = 0;
  std::int64_t cut_examples = 0;    ///< Those that lose their end to `max_length`.
  std::int64_t first_cut_line = 0;  ///< In the data file.
  std::int64_t rows = 0;            ///< Of an epoch. A language model's row holds several examples.
  std::int64_t row_length = 0;
  std::int64_t batch_size = 0;        ///< The rows of a step, over all ranks.
  std::int64_t micro_batch_size = 0;  ///< The rows that one rank runs at a time.
  bool gradient_checkpointing = false;
  std::int64_t trained_parameters = 0;
  std::int64_t steps = 0;
  bool resumes = false;                  ///< It goes on from a checkpoint.
  std::vector<std::string> labels = {};  ///< A classifier's, in the order of its outputs.
};

struct FinetuneOptions {
  LoraOptions lora = {};                  ///< A model that is an adapter keeps its own.
  std::optional<std::int64_t> bits = {};  ///< 4 or 8: holds a language model's frozen layers quantized.
  bool full = false;                      ///< Trains all weights, in place of an adapter.

  std::int64_t epochs = 3;
  std::optional<double> lr = {};  ///< At its peak; by default 2e-4, or with `full` 2e-5.
  std::int64_t batch_size = 8;    ///< Rows in a step. It is rounded up to a multiple of the number of ranks.
  /// The most tokens in a row. By default rows fit the longest example, up to 2048 tokens.
  std::optional<std::int64_t> max_length = {};
  double validation = 0.05;  ///< The share of the examples that is held out, rounded down.
  bool shuffle = true;       ///< Without it, examples keep the file's order, and the last ones are held out.
  std::uint64_t seed = 0;    ///< Goes to `manual_seed`.
  std::string text_column = {};
  std::string label_column = {};

  std::optional<Device> device = {};  ///< By default `default_device()`.
  std::optional<DType> dtype = {};    ///< To compute in; by default `mixed_precision_dtype`, or else float32.
  std::optional<std::int64_t> micro_batch_size = {};  ///< By default as many rows as fit in memory.
  std::optional<bool> gradient_checkpointing = {};    ///< By default only if one row does not fit without it.

  std::int64_t checkpoint_every = 200;  ///< In steps. There is also one after each epoch, and on stopping.
  std::int64_t log_every = 10;
  bool progress = true;
  std::function<void(const FinetunePlan&)> on_start = {};
  std::function<void(const TrainingReport&)> on_log = {};
  std::function<void(const TrainingReport&)> on_epoch = {};
  std::function<bool()> should_stop = {};  ///< Is asked in each step. True ends the run after that step.
  /// Gets what is trained. To train on several ranks, pass it to `distributed::data_parallel`.
  std::function<void(nn::Module&)> parallelize = {};
  hub::DownloadOptions download = {};
};

/// Trains a language model on chats, completions or text, or an encoder on labelled texts, and writes a folder that
/// `load` reads. A bad line of `data` raises `FileError` before training starts. If `out` has the checkpoint of an
/// unfinished run, the same call goes on from there.
FRIT_LLM_API FitResult finetune(const std::string& model, const std::filesystem::path& data,
                                const std::filesystem::path& out, const FinetuneOptions& options = {});

}  // namespace frit::models
