#include <numeric>

#include "core/shape.hpp"
#include "frit/ops/creation.hpp"
#include "frit/ops/elementwise.hpp"
#include "frit/ops/functional.hpp"
#include "llm/finetune/packing.hpp"
#include "llm/finetune/records.hpp"
#include "llm/finetune/task.hpp"
#include "llm/finetune/token_loss.hpp"

namespace frit::models {
namespace {

// Sizes are multiples of it, as matmuls and attention like them.
constexpr std::int64_t tile = 64;

std::int64_t targets_in(const Row& row) {
  std::int64_t count = 0;
  for (const Sequence& sequence : row) count += std::ranges::count(sequence.is_target, true);
  return count;
}

// All batches have the same shapes, so every step runs the same plan.
class LanguageTask final : public Task {
 public:
  LanguageTask(const TaskSource& source, const llm::Tokens& end_tokens) {
    const FinetuneOptions& options = source.options;
    std::vector<TokenizedExample> examples =
        read_sequences(source.data, field_name(options.text_column), source.tokenizer, end_tokens, source.max_length);
    std::int64_t longest = 0;
    for (const TokenizedExample& example : examples) {
      if (example.is_cut && plan.cut_examples++ == 0) plan.first_cut_line = example.line;
      for (const Sequence& sequence : example.sequences) longest = std::max(longest, std::ssize(sequence.ids));
    }
    plan.row_length = options.max_length ? source.max_length : std::min(round_up(longest, tile), source.max_length);

    const auto add_rows = [&](const std::vector<std::int64_t>& chosen) {
      std::vector<Sequence> sequences;
      for (const std::int64_t i : chosen) std::ranges::move(examples[i].sequences, std::back_inserter(sequences));
      std::vector<Row> rows = pack(std::move(sequences), plan.row_length, !options.shuffle);
      std::ranges::move(rows, std::back_inserter(rows_));
      return std::ssize(rows);
    };
    const Split split = split_examples(std::ssize(examples), options);
    plan.examples = std::ssize(split.training);
    plan.validation_examples = std::ssize(split.validation);
    plan.rows = add_rows(split.training);
    validation_rows = add_rows(split.validation);
    for (const Row& row : rows_) {
      most_targets_ = std::max(most_targets_, targets_in(row));
      is_packed_ |= row.size() > 1;
    }
  }

  // Only the positions that predict a target go through the head.
  [[nodiscard]] BatchLoss loss(Model& model, const std::vector<Parameter>& trained, std::span<const std::int64_t> rows,
                               std::int64_t size) const override {
    const Device device = trained[0].device();
    const std::int64_t length = plan.row_length;
    std::vector<std::int64_t> ids(size * length), positions(size * length), places, targets;
    for (std::int64_t row = 0; row < size; ++row) {
      std::int64_t at = row * length;
      for (const Sequence& sequence :
           row < std::ssize(rows) ? std::span(rows_[rows[row]]) : std::span<const Sequence>()) {
        for (std::int64_t i = 0; i < std::ssize(sequence.ids); ++i, ++at) {
          ids[at] = sequence.ids[i];
          positions[at] = i;
          if (!sequence.is_target[i]) continue;
          places.push_back(at - 1);
          targets.push_back(sequence.ids[i]);
        }
      }
      std::iota(positions.begin() + at, positions.begin() + (row + 1) * length, 0);  // The padding.
    }
    const auto count = static_cast<double>(targets.size());
    const std::int64_t capacity = std::min(round_up(size * most_targets_, tile), size * length);
    places.resize(capacity);
    targets.resize(capacity, CrossEntropyOptions().ignore_index);

    const TensorOptions place{.device = device};
    const Inputs inputs{.input_ids = asarray(ids, {size, length}, place),
                        .position_ids = is_packed_ ? asarray(positions, {size, length}, place) : Tensor()};
    return {.loss = summed_token_loss(model, trained, inputs, asarray(places, place), asarray(targets, place)) / count,
            .weight = count};
  }

 private:
  std::vector<Row> rows_;
  std::int64_t most_targets_ = 0;  // Of a row.
  bool is_packed_ = false;
};

}  // namespace

std::unique_ptr<Task> language_task(const TaskSource& source, const llm::Tokens& end_tokens) {
  return std::make_unique<LanguageTask>(source, end_tokens);
}

}  // namespace frit::models
