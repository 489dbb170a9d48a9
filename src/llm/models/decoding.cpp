#include "llm/models/decoding.hpp"

#include <algorithm>
#include <numeric>

#include "core/shape.hpp"
#include "core/text.hpp"
#include "frit/ops/creation.hpp"
#include "frit/ops/indexing.hpp"
#include "frit/ops/reduction.hpp"
#include "frit/runtime.hpp"
#include "kernel/backend.hpp"
#include "llm/models/load.hpp"

namespace frit::models {
namespace {

constexpr std::int64_t failed = -2, ended = -1;  // In place of tokens.

// The rows that the decoder still computes.
class Running {
 public:
  Running(EncoderDecoder& model, Inputs encoded, std::int64_t capacity)
      : model_(model), encoded_(std::move(encoded)), cache_{capacity}, rows_(encoded_.encoder_hidden_states.size(0)) {
    std::iota(rows_.begin(), rows_.end(), 0);
  }

  // Takes and gives all rows. Those that were dropped get another row's logits.
  Tensor step(const Tensor& tokens) {
    if (!places_.defined()) return model_.step(tokens, encoded_, cache_);
    return take(model_.step(take(tokens, numbers_), encoded_, cache_), places_);
  }

  void drop_ended(const std::vector<std::int64_t>& entries) {
    std::vector<std::int64_t> rows, kept, places(entries.size());
    for (std::int64_t place = 0; place < std::ssize(rows_); ++place) {
      if (entries[rows_[place]] < 0) continue;
      places[rows_[place]] = std::ssize(rows);
      rows.push_back(rows_[place]);
      kept.push_back(place);
    }
    if (rows.size() == rows_.size()) return;
    rows_ = rows;
    const TensorOptions here{.device = encoded_.encoder_hidden_states.device()};
    numbers_ = asarray(rows, here);
    places_ = asarray(places, here);
    const Tensor chosen = asarray(kept, here);
    const auto shrink = [&](Tensor& all) {
      if (all.defined()) all = take(all, chosen);
      eval();
    };
    shrink(encoded_.encoder_attention_mask);
    for (auto& [own, encoded] : cache_.layers) {
      for (Tensor* part : {&own.keys, &own.values, &encoded.keys, &encoded.values}) shrink(*part);
    }
  }

 private:
  EncoderDecoder& model_;
  Inputs encoded_;
  DecoderCache cache_;
  std::vector<std::int64_t> rows_;
  Tensor numbers_, places_;  // From the cache's rows to the batch's, and back.
};

}  // namespace

std::vector<llm::Tokens> decode(EncoderDecoder& model, const Inputs& encoded, const Decoding& decoding) {
  const std::int64_t rows = encoded.encoder_hidden_states.size(0), most = decoding.max_new_tokens;
  const Device device = encoded.encoder_hidden_states.device();
  const kernel::Capabilities& capabilities = kernel::capabilities(device);
  const std::int64_t steps_between_reads = capabilities.is_synchronous ? 1 : 8;
  Running running(model, encoded, round_up(std::ssize(decoding.prompt) + most, 32));
  // These are uploaded, so that the first step has the plan of the later ones.
  const auto filled = [&](const Shape& shape, std::int64_t value) {
    return asarray(std::vector<std::int64_t>(numel(shape), value), shape, {.device = device});
  };
  for (const llm::Token token : std::span(decoding.prompt).first(decoding.prompt.size() - 1)) {
    running.step(filled({rows}, token));
    eval();
  }
  Tensor tokens = filled({rows}, decoding.prompt.back());
  Tensor entry = filled({rows}, 0), history = filled({rows, most}, ended);
  for (std::int64_t step = 0; step < most; ++step) {
    if (decoding.on_step) decoding.on_step();
    {
      const Tensor logits = running.step(tokens), has_ended = entry < 0;
      tokens = decoding.choose(logits, step);
      Tensor ends = has_ended;
      for (const llm::Token end : decoding.end_tokens) ends = ends | (tokens == end);
      entry = where(has_ended | isfinite(max(logits, -1)), where(ends, ended, tokens), failed);
      history = where(arange(most, {int32, device}) == step, expand_dims(entry, 1), history);
    }
    eval();
    if ((step + 1) % steps_between_reads != 0) continue;
    const std::vector<std::int64_t> entries = entry.to_vector<std::int64_t>();
    if (std::ranges::max(entries) < 0) break;
    // On a GPU, another plan would cost more than the rows do.
    if (!capabilities.has_costly_launches) running.drop_ended(entries);
  }
  const std::vector<std::int64_t> all = history.to_vector<std::int64_t>();
  if (std::ranges::count(all, failed) > 0)
    fail<Error>("the model's logits are not finite; its weights may be damaged, or its dtype too narrow");
  std::vector<llm::Tokens> results;
  for (auto row = all.begin(); row != all.end(); row += most)
    results.emplace_back(row, std::find(row, row + most, ended));
  return results;
}

std::shared_ptr<EncoderDecoder> load_generator(std::string_view user, const std::filesystem::path& folder, Kind kind,
                                               const LoadOptions& options) {
  if (options.architecture || options.num_labels)
    fail<ValueError>(user, ": it needs the stored head, so it takes neither architecture nor num_labels");
  const Config config(folder / "config.json");
  require_kind(config, kind);
  if (!config.architecture().ends_with(encoder_decoder_tasks[1]))
    config.refuse("architectures", "generating needs a model with its head");
  return std::dynamic_pointer_cast<EncoderDecoder>(std::shared_ptr<Model>(load_folder(folder, options)));
}

}  // namespace frit::models
