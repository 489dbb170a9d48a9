#pragma once

#include <span>

#include "frit/llm/tokenizer.hpp"
#include "frit/models/finetune.hpp"

namespace frit::models {

// A data file as rows of tokens, and a model's loss on them. The rows to train on come first, and then those held out.
class Task {
 public:
  Task() = default;
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;
  virtual ~Task() = default;

  // Fills the batch up to `size` rows, so that a short one has the usual shape.
  [[nodiscard]] virtual BatchLoss loss(Model& model, const std::vector<Parameter>& trained,
                                       std::span<const std::int64_t> rows, std::int64_t size) const = 0;

  FinetunePlan plan;  // Its figures on the data.
  std::int64_t validation_rows = 0;
  std::int64_t longest_row = 0;
};

struct TaskSource {
  const std::filesystem::path& data;
  const llm::Tokenizer& tokenizer;
  std::int64_t max_length;
  const FinetuneOptions& options;
};

std::unique_ptr<Task> language_task(const TaskSource& source, const llm::Tokens& end_tokens);
std::unique_ptr<Task> classification_task(const TaskSource& source, const std::vector<std::string>& known_labels);

struct Split {
  std::vector<std::int64_t> training, validation;
};

Split split_examples(std::int64_t count, const FinetuneOptions& options);

// Its examples are the numbers from `first` on, and a batch's `extra` is a `std::vector<std::int64_t>` of them.
std::shared_ptr<data::Dataset> numbers_dataset(std::int64_t first, std::int64_t count);

}  // namespace frit::models
