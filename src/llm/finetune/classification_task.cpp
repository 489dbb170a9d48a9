#include <bit>

#include "frit/ops/creation.hpp"
#include "frit/ops/elementwise.hpp"
#include "frit/ops/functional.hpp"
#include "frit/ops/reduction.hpp"
#include "llm/finetune/labelled_texts.hpp"
#include "llm/finetune/records.hpp"
#include "llm/finetune/task.hpp"
#include "llm/tokenizer/batch.hpp"

namespace frit::models {
namespace {

constexpr std::size_t shortest_batch = 16;

class ClassificationTask final : public Task {
 public:
  ClassificationTask(const TaskSource& source, const std::vector<std::string>& known_labels)
      : pad_id_(source.tokenizer.pad_token_id()) {
    const FinetuneOptions& options = source.options;
    LabelledTexts data = read_labelled_texts(source.data, field_name(options.text_column),
                                             field_name(options.label_column), known_labels);
    plan.labels = std::move(data.labels);
    const auto encode = [&](std::int64_t limit) {
      const llm::BatchOptions settings{
          .truncation = llm::Truncation::LongestFirst, .max_length = limit, .split_special_tokens = true};
      return llm::UnpaddedRows(source.tokenizer, data.texts, settings).rows;
    };
    // One token more shows which texts are too long.
    std::vector<llm::Encoding> encodings = encode(source.max_length + 1);
    for (std::size_t i = 0; i < encodings.size(); ++i) {
      if (std::ssize(encodings[i].ids) > source.max_length && plan.cut_examples++ == 0)
        plan.first_cut_line = data.lines[i];
    }
    if (plan.cut_examples > 0) encodings = encode(source.max_length);

    const Split split = split_examples(std::ssize(encodings), options);
    for (const auto* part : {&split.training, &split.validation}) {
      for (const std::int64_t example : *part) {
        if (std::ssize(encodings[example].ids) > plan.row_length) longest_row = std::ssize(rows_);
        plan.row_length = std::max(plan.row_length, std::ssize(encodings[example].ids));
        rows_.push_back(std::move(encodings[example]));
        classes_.push_back(data.classes[example]);
      }
    }
    plan.rows = plan.examples = std::ssize(split.training);
    validation_rows = plan.validation_examples = std::ssize(split.validation);
  }

  // A batch is padded to a power of two, so a run has few shapes.
  [[nodiscard]] BatchLoss loss(Model& model, const std::vector<Parameter>& trained, std::span<const std::int64_t> rows,
                               std::int64_t size) const override {
    const Device device = trained[0].device();
    std::vector<llm::Encoding> batch(size, rows_[rows[0]]);
    std::vector<std::int64_t> classes(size, CrossEntropyOptions().ignore_index);
    std::size_t longest = shortest_batch;
    for (std::size_t i = 0; i < rows.size(); ++i) {
      batch[i] = rows_[rows[i]];
      classes[i] = classes_[rows[i]];
      longest = std::max(longest, batch[i].ids.size());
    }
    const auto length = std::min(static_cast<std::int64_t>(std::bit_ceil(longest)), plan.row_length);
    const auto [ids, mask, types] = llm::padded(batch, length, pad_id_, llm::Side::Right, device);
    const Tensor logits = model({ids, mask, types}).logits.to(float32), targets = asarray(classes, {.device = device});
    const auto count = static_cast<double>(rows.size());
    const Tensor right = sum((argmax(logits, -1) == targets).to(float32));
    return {cross_entropy(logits, targets), {{"accuracy", right / count}}, count};
  }

 private:
  llm::Token pad_id_;
  std::vector<llm::Encoding> rows_;
  std::vector<std::int64_t> classes_;
};

}  // namespace

std::unique_ptr<Task> classification_task(const TaskSource& source, const std::vector<std::string>& known_labels) {
  return std::make_unique<ClassificationTask>(source, known_labels);
}

}  // namespace frit::models
