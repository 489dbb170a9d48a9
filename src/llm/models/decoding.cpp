#include "llm/models/decoding.hpp"

#include <algorithm>

#include "core/shape.hpp"
#include "core/text.hpp"
#include "frit/ops/creation.hpp"
#include "frit/ops/reduction.hpp"
#include "frit/runtime.hpp"
#include "kernel/backend.hpp"
#include "llm/models/load.hpp"

namespace frit::models {

std::vector<llm::Tokens> decode(EncoderDecoder& model, const Inputs& encoded, const Decoding& decoding) {
  const std::int64_t rows = encoded.encoder_hidden_states.size(0), most = decoding.max_new_tokens;
  const Device device = encoded.encoder_hidden_states.device();
  const std::int64_t steps_between_reads = kernel::capabilities(device).is_synchronous ? 1 : 8;
  DecoderCache cache{round_up(std::ssize(decoding.prompt) + most, 32)};
  // These are uploaded, so that the first step has the plan of the later ones.
  const auto filled = [&](const Shape& shape, std::int64_t value) {
    return asarray(std::vector<std::int64_t>(numel(shape), value), shape, {int64, device});
  };
  for (const llm::Token token : std::span(decoding.prompt).first(decoding.prompt.size() - 1)) {
    model.step(filled({rows}, token), encoded, cache);
    eval();
  }
  constexpr std::int64_t failed = -2, ended = -1;  // In place of tokens.
  Tensor tokens = filled({rows}, decoding.prompt.back()), history = filled({rows, most}, ended);
  Tensor entry = filled({rows}, 0);
  for (std::int64_t step = 0; step < most; ++step) {
    if (decoding.on_step) decoding.on_step();
    {
      const Tensor logits = model.step(tokens, encoded, cache);
      tokens = decoding.choose(logits, step);
      const Tensor has_ended = entry < 0;
      Tensor ends = has_ended;
      for (const llm::Token end : decoding.end_tokens) ends = ends | (tokens == end);
      entry = where(has_ended | isfinite(max(logits, -1)), where(ends, ended, tokens), failed);
      history = where(arange(most, {int32, device}) == step, expand_dims(entry, 1), history);
    }
    eval();
    if ((step + 1) % steps_between_reads == 0 && std::ranges::max(entry.to_vector<std::int64_t>()) < 0) break;
  }
  const std::vector<std::int64_t> all = history.to_vector<std::int64_t>();
  if (std::ranges::count(all, failed) > 0)
    fail<Error>("the model's logits are not finite; its weights may be damaged, or its dtype too narrow");
  std::vector<llm::Tokens> results;
  for (auto row = all.begin(); row != all.end(); row += most) results.emplace_back(row, std::find(row, row + most, ended));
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
