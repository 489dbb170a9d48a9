#include "frit/models/text_to_text.hpp"

#include <algorithm>
#include <numeric>

#include "core/shape.hpp"
#include "core/text.hpp"
#include "frit/autograd.hpp"
#include "frit/ops/creation.hpp"
#include "frit/ops/reduction.hpp"
#include "llm/folder.hpp"
#include "llm/generation/sampler.hpp"
#include "llm/models/decoding.hpp"
#include "llm/models/load.hpp"
#include "llm/tokenizer/batch.hpp"

namespace frit::models {
namespace {

// The relative bias has a number for each head and each pair of tokens.
constexpr std::int64_t most_tokens = 4096, default_tokens = 256, most_rows = 32;

// The host reads the tokens at once only if penalties need them.
auto chooser(const llm::GenerateOptions& options, llm::Token start, std::int64_t rows, std::int64_t vocabulary) {
  std::vector<llm::Sampler> samplers;
  while (std::ssize(samplers) < rows) samplers.emplace_back(options, llm::Tokens{start}, llm::Tokens(), vocabulary);
  return [samplers](const Tensor& logits, std::int64_t step) mutable {
    std::vector<llm::Sampler::Draw> draws;
    draws.reserve(samplers.size());
    for (const llm::Sampler& sampler : samplers) draws.push_back({&sampler, step});
    // `decode` reports the rows that are not finite.
    const Tensor chosen = maximum(llm::Sampler::choose(logits.to(float32), draws), 0);
    if (samplers.front().needs_history()) {
      const llm::Tokens tokens = chosen.to_vector<llm::Token>();
      for (std::size_t row = 0; row < tokens.size(); ++row) samplers[row].accept(tokens[row]);
    }
    return chosen.to(int64);
  };
}

std::string before_stops(const std::string& whole, const std::vector<std::string>& stops) {
  std::size_t end = whole.size();
  for (const std::string& stop : stops) end = std::min(end, whole.find(stop));
  return whole.substr(0, end);
}

}  // namespace

struct TextToText::Parts {
  std::shared_ptr<EncoderDecoder> model;
  llm::Tokenizer tokenizer;
  llm::Tokens end_tokens;
  Device device;
};

TextToText::TextToText(const std::string& name, const LoadOptions& options) {
  const std::filesystem::path folder = folder_of(name, options);
  parts_ = std::make_shared<const Parts>(Parts{load_generator("TextToText", folder, Kind::TextToText, options),
                                               llm::Tokenizer(folder), llm::read_end_tokens(folder),
                                               options.device.value_or(default_device())});
}

std::vector<std::string> TextToText::generate(const std::vector<std::string>& prompts,
                                              const llm::GenerateOptions& options,
                                              const std::function<void()>& on_step) const {
  const auto& [model, tokenizer, end_tokens, device] = *parts_;
  llm::Sampler::check(options, tokenizer.vocab_size());
  if (options.logprobs || options.prompt_logprobs || options.grammar || !options.adapter.empty())
    fail<ValueError>("generate: ", model->architecture(), " takes no logprobs, grammar or adapter");
  const std::int64_t most = options.max_new_tokens.value_or(default_tokens);
  if (most < 1 || most > most_tokens)
    fail<ValueError>("generate: max_new_tokens must be from 1 to ", most_tokens, ", not ", most);
  if (options.is_chat) fail<ValueError>("generate: ", model->architecture(), " has no chat template");
  if (std::ranges::count(options.stop, "") > 0) fail<ValueError>("generate: a stop string is empty");
  const std::vector<llm::Encoding> encodings = llm::UnpaddedRows(tokenizer, prompts, {}).rows;
  const auto length_of = [&](std::size_t prompt) { return std::ssize(encodings[prompt].ids); };
  std::vector<std::size_t> order(prompts.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), length_of);
  if (!order.empty() && length_of(order[0]) > most_tokens)
    fail<ValueError>("generate: prompt ", order[0], " has ", length_of(order[0]), " tokens; the most is ", most_tokens);

  const NoGrad no_grad;
  const auto start = static_cast<llm::Token>(model->start_id());
  std::vector<std::string> texts(prompts.size());
  for (std::span<const std::size_t> left = order; !left.empty();) {
    const std::int64_t length = round_up(std::max<std::int64_t>(length_of(left[0]), 1), 16);
    const std::int64_t rows = std::min({std::ssize(left), most_rows, most_tokens / length});
    std::vector<llm::Encoding> batch;
    for (const std::size_t prompt : left.first(rows)) batch.push_back(encodings[prompt]);
    const llm::TokenBatch padded = llm::padded(batch, length, tokenizer.pad_token_id(), llm::Side::Right, device);
    const Inputs encoded = model->encode({padded.input_ids, padded.attention_mask});
    const Decoding decoding{{start},
                            most,
                            options.ignore_eos ? llm::Tokens() : end_tokens,
                            chooser(options, start, rows, tokenizer.vocab_size()),
                            on_step};
    for (const llm::Tokens& tokens : decode(*model, encoded, decoding)) {
      texts[left.front()] = before_stops(tokenizer.decode(tokens, {.skip_special_tokens = true}), options.stop);
      left = left.subspan(1);
    }
  }
  return texts;
}

}  // namespace frit::models
