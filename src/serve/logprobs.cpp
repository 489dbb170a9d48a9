#include "serve/logprobs.hpp"

#include "core/utf8.hpp"

namespace frit::serve {
namespace {

// JSON has no infinity. This is OpenAI's stand-in.
double finite(double logprob) { return std::max(logprob, -9999.0); }

// As OpenAI does, it spells out the bytes of a token that is only part of a character.
std::string shown(const std::string& bytes) {
  if (is_utf8(bytes)) return bytes;
  constexpr std::string_view digits = "0123456789abcdef";
  std::string escaped = "bytes:";
  for (const unsigned char byte : bytes) escaped += {'\\', 'x', digits[byte >> 4], digits[byte & 15]};
  return escaped;
}

Json chat_entry(const llm::Tokenizer& tokenizer, llm::Token token, double logprob) {
  const std::string bytes = tokenizer.token_bytes(token);
  Json entry;
  entry["token"] = shown(bytes);
  entry["logprob"] = finite(logprob);
  entry["bytes"] = std::vector<std::uint8_t>(bytes.begin(), bytes.end());
  return entry;
}

}  // namespace

Json chat_logprobs(const llm::Tokenizer& tokenizer, std::span<const llm::TokenLogprob> logprobs) {
  Json entries = Json::array();
  for (const llm::TokenLogprob& chosen : logprobs) {
    Json& top = entries.emplace_back(chat_entry(tokenizer, chosen.token, chosen.logprob))["top_logprobs"];
    top = Json::array();
    for (const auto& [token, logprob] : chosen.top) top.push_back(chat_entry(tokenizer, token, logprob));
  }
  return entries;
}

TextLogprobs::TextLogprobs(const llm::Tokenizer& tokenizer, std::optional<llm::Token> first_echoed)
    : tokenizer_(tokenizer),
      first_echoed_(first_echoed),
      text_(tokenizer, {.skip_special_tokens = true, .is_continuation = !first_echoed}) {}

Json TextLogprobs::next(std::span<const llm::TokenLogprob> logprobs) {
  Json lists;
  for (const char* name : {"tokens", "token_logprobs", "top_logprobs", "text_offset"}) lists[name] = Json::array();
  const auto add = [&](llm::Token token, Json logprob, Json top) {
    lists["tokens"].push_back(shown(tokenizer_.token_bytes(token)));
    lists["token_logprobs"].push_back(std::move(logprob));
    lists["top_logprobs"].push_back(std::move(top));
    lists["text_offset"].push_back(offset_);
    offset_ += std::ranges::count_if(text_.step(token), starts_character);
  };
  if (const std::optional<llm::Token> first = std::exchange(first_echoed_, {})) add(*first, nullptr, nullptr);
  for (const llm::TokenLogprob& chosen : logprobs) {
    Json top = Json::object();
    for (const auto& [token, logprob] : chosen.top) top.emplace(shown(tokenizer_.token_bytes(token)), finite(logprob));
    top.emplace(shown(tokenizer_.token_bytes(chosen.token)), finite(chosen.logprob));
    add(chosen.token, finite(chosen.logprob), std::move(top));
  }
  return lists;
}

}  // namespace frit::serve
