#include "llm/speech/whisper_tokens.hpp"

#include <algorithm>
#include <limits>

#include "frit/ops.hpp"
#include "llm/folder.hpp"
#include "llm/json_fields.hpp"
#include "llm/speech/languages.hpp"
#include "llm/tokenizer/unicode.hpp"

namespace frit::models {
namespace {

constexpr float lowest = -std::numeric_limits<float>::infinity();
constexpr std::int64_t least_multilingual_vocabulary = 51865;

// From "<|de|>" to "de".
std::string without_brackets(const std::string& token) {
  return token.size() > 4 && token.starts_with("<|") ? token.substr(2, token.size() - 4) : token;
}

// Older files name the language as the token that is forced to position 1.
std::int64_t forced_language(const Config& config) {
  const llm::Json settings = llm::Json::parse(config.json());
  for (const llm::Json& pair : llm::member(settings, "forced_decoder_ids")) {
    if (pair.is_array() && pair.size() == 2 && pair[0] == 1 && pair[1].is_number_integer())
      return pair[1].get<std::int64_t>();
  }
  return -1;
}

// Timestamps come in pairs, but for the first and the last, and never go back. One is due when all of them together
// are likelier than any other token.
class TimestampRules {
 public:
  TimestampRules(llm::Token end, llm::Token first) : end_(end), first_(first) {}

  Tensor choose(Tensor scores, std::int64_t step) {
    const TensorOptions here{int64, scores.device()};
    if (step > 0) {
      const Tensor ids = arange(scores.size(1), here);
      const Tensor is_early = ids < latest_ + (~has_closed_).to(int64);
      scores = where(where(ids >= first_, has_opened_ | is_early, has_closed_ & (ids < end_)), lowest, scores);
    }
    const Tensor others = scores[{Slice{}, Slice{0, first_}}], times = scores[{Slice{}, Slice{first_}}];
    Tensor chosen = where(logsumexp(times, -1) > max(others, -1), argmax(times, -1) + first_, argmax(others, -1));
    const Tensor column = expand_dims(chosen, 1), is_time = column >= first_;
    const Tensor follows_time = step > 0 ? has_opened_ | has_closed_ : ones_like(is_time);
    has_opened_ = is_time & follows_time;
    has_closed_ = is_time & ~follows_time;
    latest_ = where(is_time, column, step > 0 ? latest_ : zeros_like(column));
    return chosen;
  }

 private:
  llm::Token end_, first_;
  Tensor has_opened_, has_closed_;  // [rows, 1]: whether the last token was the timestamp before or after a phrase.
  Tensor latest_;
};

}  // namespace

WhisperTokens::WhisperTokens(const std::filesystem::path& folder, const llm::Tokenizer& tokenizer,
                             const EncoderDecoder& model)
    : vocabulary_(model.vocabulary()), max_length_(model.max_length()) {
  const auto id_of = [&](std::string_view token) {
    const llm::Tokens ids = tokenizer.encode(token, {.add_special_tokens = false});
    if (ids.size() != 1 || ids[0] >= vocabulary_ - 1)
      fail<FileError>(llm::quoted_path(folder), ": the tokenizer lacks Whisper's token ", token);
    return ids[0];
  };
  end = id_of("<|endoftext|>");
  start_ = id_of("<|startoftranscript|>");
  first_timestamp = id_of("<|notimestamps|>") + 1;

  const std::filesystem::path file = folder / "generation_config.json";
  const Config config(llm::is_file(file) ? file : folder / "config.json");
  suppressed_ = config.integers("suppress_tokens", {}, 0);
  suppressed_at_first_ = config.integers("begin_suppress_tokens", {}, 0);
  latest_first_timestamp_ = first_timestamp + config.integer("max_initial_timestamp_index", vocabulary_, 0);
  always_translates_ = config.string("task") == "translate";
  if (!config.flag("is_multilingual", vocabulary_ >= least_multilingual_vocabulary)) return;
  translate_ = id_of("<|translate|>");
  transcribe_ = id_of("<|transcribe|>");
  const std::int64_t forced = forced_language(config);
  for (llm::Token id = start_ + 1; id < std::min(translate_, transcribe_); ++id) {
    codes_.push_back(without_brackets(tokenizer.decode({id})));
    if (id == forced) own_language_ = codes_.back();
  }
  own_language_ = config.string("language", own_language_);
}

std::string WhisperTokens::language_for(const TranscribeOptions& options) const {
  const std::string& asked = options.language.empty() ? own_language_ : options.language;
  llm::check_utf8("transcribe: the language", asked);
  std::string code = llm::lowercase(without_brackets(asked));
  const auto named = std::ranges::find(languages, code, &Language::name);
  if (named != languages.end()) code = named->code;
  if (codes_.empty()) {
    if (options.translate || (!code.empty() && code != "en"))
      fail<ValueError>("transcribe: this model knows only English, and does not translate");
    return "en";
  }
  if (code.empty() || std::ranges::count(codes_, code) > 0) return code;
  std::string known;
  for (const std::string& one : codes_) known += text(" ", one);
  fail<ValueError>("transcribe: the model does not know the language ", llm::shown(asked), "; its codes are", known);
}

std::string WhisperTokens::detect_language(EncoderDecoder& model, const Inputs& encoded) const {
  const Tensor& states = encoded.encoder_hidden_states;
  const Inputs first{.input_ids = full({1, 1}, start_, {int64, states.device()}),
                     .encoder_hidden_states = states[Slice{0, 1}]};
  const Tensor logits = model.logits_of(model.decoder()(first).last_hidden_state);
  return codes_.at(argmax(logits[{0, 0, Slice{start_ + 1, start_ + 1 + std::ssize(codes_)}}]).item<std::int64_t>());
}

Decoding WhisperTokens::decoding(const std::string& language, const TranscribeOptions& options, Device device) const {
  llm::Tokens prompt{start_};
  if (!codes_.empty()) {
    prompt.push_back(start_ + 1 + static_cast<llm::Token>(std::ranges::find(codes_, language) - codes_.begin()));
    prompt.push_back(options.translate || always_translates_ ? translate_ : transcribe_);
  }
  if (!options.timestamps) prompt.push_back(first_timestamp - 1);
  const std::int64_t room = max_length_ - std::ssize(prompt), most = options.max_new_tokens.value_or(room);
  if (most < 1 || most > room) fail<ValueError>("transcribe: max_new_tokens must be from 1 to ", room, ", not ", most);

  std::vector<float> penalties(vocabulary_);
  const auto suppress = [&](const std::vector<std::int64_t>& ids) {
    for (const std::int64_t id : ids) {
      if (id < vocabulary_) penalties[id] = lowest;
    }
  };
  suppress(suppressed_);
  if (options.timestamps) suppress({first_timestamp - 1});
  const Tensor later = asarray(penalties, {.device = device});
  suppress(suppressed_at_first_);
  for (std::int64_t id = 0; id < vocabulary_ && options.timestamps; ++id) {
    if (id < first_timestamp || id > latest_first_timestamp_) penalties[id] = lowest;
  }
  const auto choose = [later, at_first = asarray(penalties, {.device = device}), has_times = options.timestamps,
                       rules = std::make_shared<TimestampRules>(end, first_timestamp)](const Tensor& logits,
                                                                                       std::int64_t step) {
    const Tensor scores = logits + (step == 0 ? at_first : later);
    return has_times ? rules->choose(scores, step) : argmax(scores, -1);
  };
  return {prompt, most, {end}, choose, options.on_step};
}

}  // namespace frit::models
