#include "llm/generation/request.hpp"

#include "llm/generation/logprobs.hpp"
#include "llm/json_fields.hpp"
#include "llm/model_parts.hpp"

namespace frit::llm {
namespace {

Tokens end_tokens_of(const ModelParts& model, const GenerateOptions& options) {
  if (options.ignore_eos) return {};
  Tokens end_tokens = model.end_tokens;
  if (options.is_chat && model.tokenizer) {
    if (const std::optional<Token> end_of_turn = model.tokenizer->eos_token_id()) end_tokens.push_back(*end_of_turn);
  }
  return end_tokens;
}

std::int32_t adapter_number(const ModelParts& model, const std::string& name) {
  if (name.empty()) return 0;
  const std::vector<std::string>& names = model.decoder.adapter_names();
  const auto found = std::ranges::find(names, name);
  if (found != names.end()) return static_cast<std::int32_t>(found - names.begin() + 1);
  std::string known;
  for (const std::string& other : names) append_item(known, shown(other), ", ");
  fail<ValueError>("generate: there is no adapter ", shown(name), "; the model has ", known.empty() ? "none" : known);
}

}  // namespace

void Request::check(const ModelParts& model, const Tokens& prompt, const GenerateOptions& options,
                    std::int64_t context_length) {
  const Decoder& decoder = model.decoder;
  check_tokens("generate", prompt, decoder);
  Sampler::check(options, decoder.vocabulary());
  const std::int64_t wanted = options.max_new_tokens.value_or(1);
  if (wanted < 0) fail<ValueError>("generate: max_new_tokens must be 0 or more, not ", wanted);
  if (wanted > context_length - std::ssize(prompt))
    fail<ValueError>("generate: a prompt of ", prompt.size(), " tokens and ", wanted,
                     " more exceed the context length of ", context_length,
                     context_length < decoder.context() ? ", which is all that the cache's limit allows" : "");
  for (const std::string& stop : options.stop) {
    if (stop.empty()) fail<ValueError>("generate: a stop string must not be empty");
    check_utf8("generate: a stop string", stop);
    static_cast<void>(model.needed_tokenizer());
  }
  if (const std::int64_t count = options.logprobs.value_or(0); count < 0 || count > Logprobs::most_alternatives)
    fail<ValueError>("generate: logprobs must be from 0 to ", Logprobs::most_alternatives, ", not ", count);
  adapter_number(model, options.adapter);
  if (!options.grammar) return;
  if (!options.grammar->is_for(model.needed_tokenizer()))
    fail<ValueError>("generate: the grammar was made for another tokenizer than the model's");
  // The first mask is made here, where a grammar's failure concerns only its caller.
  static_cast<void>(Sampler(options, {}, end_tokens_of(model, options), decoder.vocabulary()));
}

Request::Request(const ModelParts& model, std::int64_t given_number, Tokens prompt, const GenerateOptions& options,
                 std::int64_t context_length)
    : number(given_number),
      prompt_length(std::ssize(prompt)),
      final_length(prompt_length + options.max_new_tokens.value_or(context_length - prompt_length)),
      adapter(adapter_number(model, options.adapter)),
      alternatives(options.prompt_logprobs ? options.logprobs.value_or(0) : options.logprobs),
      end_tokens(end_tokens_of(model, options)),
      tokens(std::move(prompt)),
      sampler(options, tokens, end_tokens, model.decoder.vocabulary()),
      scored(options.prompt_logprobs ? 0 : prompt_length - 1),
      stops_(options.stop) {
  if (model.tokenizer)
    stream_.emplace(*model.tokenizer, DecodeOptions{.skip_special_tokens = true, .is_continuation = !options.is_chat});
}

Update Request::append(Token token) {
  if (token < 0)
    fail<Error>("generate: the model's logits are not finite; its weights may be damaged, or its dtype too narrow");
  tokens.push_back(token);
  const bool is_end = std::ranges::count(end_tokens, token) > 0;
  if (!is_end) sampler.accept(token);
  std::optional<FinishReason> reason;
  if (std::ssize(tokens) == final_length) reason = FinishReason::Length;
  if (is_end || sampler.is_finished()) reason = FinishReason::Stop;
  std::string text;
  if (stream_) {
    std::string piece = is_end ? "" : stream_->step(token);
    if (reason) piece += stream_->finish();
    text = stops_.pass(piece);
    if (reason) text += stops_.finish();
  }
  Update update = make_update(token, stops_.has_stopped() ? FinishReason::Stop : reason);
  update.text = std::move(text);
  return update;
}

Update Request::end_without_token() {
  return make_update({}, sampler.is_finished() ? FinishReason::Stop : FinishReason::Length);
}

Update Request::abandon(const std::exception_ptr& error) {
  logprobs.clear();
  Update update = make_update({}, FinishReason::Error);
  update.error = error;
  return update;
}

Update Request::make_update(std::optional<Token> token, std::optional<FinishReason> reason) {
  has_ended = reason.has_value();
  return {.request = number,
          .token = token,
          .finish_reason = reason,
          .logprobs = std::exchange(logprobs, {}),
          .cached_tokens = std::max<std::int64_t>(cached_tokens, 0)};
}

}  // namespace frit::llm
