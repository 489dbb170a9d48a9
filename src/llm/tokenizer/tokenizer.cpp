#include "frit/llm/tokenizer.hpp"

#include "core/text.hpp"
#include "llm/folder.hpp"
#include "llm/templates/jinja.hpp"
#include "llm/tokenizer/added_tokens.hpp"
#include "llm/tokenizer/tokenizer_file.hpp"
#include "llm/tokenizer/utf8.hpp"

namespace frit::llm {
namespace {

constexpr std::size_t longest_text = std::size_t{1} << 30;

}  // namespace

struct Tokenizer::Parts {
  Parts(const std::filesystem::path& path, TokenizerConfig settings)
      : config(std::move(settings)), file(read_tokenizer_file(path, config)) {
    const auto end = config.named_tokens.find("eos_token");
    for (const AddedToken& token : file.added) {
      (token.is_normalized ? normalized_tokens : raw_tokens).add(token);
      if (!token.is_normalized || token.is_special) chat_tokens.add(token);
      if (end != config.named_tokens.end() && token.content == end->second) end_token = token.id;
    }
  }

  void compile_chat_template(const std::filesystem::path& folder) {
    try {
      if (const std::optional<std::string> source = read_chat_template(folder)) chat_template.emplace(*source);
    } catch (const Error& error) {
      why_no_chat = error.what();
    }
  }

  void encode_words(std::string_view plain, Tokens& ids) const {
    std::vector<std::string_view> words{plain};
    for (const Pattern& pattern : file.splits) words = pattern.split(words);
    std::vector<std::string> spaced;
    if (file.adds_prefix_space) {
      for (const std::string_view word : words) spaced.push_back(text(word.starts_with(' ') ? "" : " ", word));
      words.assign(spaced.begin(), spaced.end());
    }
    if (file.last_split) words = file.last_split->split(words);
    file.pairs.encode(words, ids);
  }

  // Text that has none of the added tokens that come before the normalizer.
  void encode_raw(std::string_view raw, bool has_special_tokens, Tokens& ids) const {
    const std::string normalized = file.normalizes ? to_nfc(raw) : "";
    normalized_tokens.split(
        file.normalizes ? normalized : raw, ids,
        [&](const AddedToken& token, std::size_t) { return has_special_tokens || !token.is_special; },
        [&](std::string_view plain) { encode_words(plain, ids); });
  }

  TokenizerConfig config;
  TokenizerFile file;
  std::optional<Token> end_token;
  AddedTokens raw_tokens;
  AddedTokens normalized_tokens;
  AddedTokens chat_tokens;  // Every special token is found before normalizing, while it is known who wrote each byte.
  std::optional<jinja::Template> chat_template;
  std::string why_no_chat = "the model has no chat template, so it can only continue a text";
};

Tokenizer::Tokenizer(const std::filesystem::path& path) {
  std::error_code ignored;
  const bool is_folder = std::filesystem::is_directory(path, ignored);
  if (is_folder && !is_file(path / "tokenizer.json")) fail<FileError>(quoted_path(path), " has no tokenizer.json");
  auto parts = std::make_shared<Parts>(is_folder ? path / "tokenizer.json" : path,
                                       is_folder ? read_tokenizer_config(path) : TokenizerConfig());
  if (is_folder) parts->compile_chat_template(path);
  parts_ = std::move(parts);
}

std::int64_t Tokenizer::vocab_size() const { return std::ssize(parts_->file.spellings); }

std::optional<Token> Tokenizer::eos_token_id() const { return parts_->end_token; }

Tokens Tokenizer::encode(std::string_view text, const EncodeOptions& options) const {
  if (text.size() > longest_text) fail<ValueError>("encode: the text is longer than ", longest_text, " bytes");
  check_utf8("encode: the text", text);
  const TokenizerFile& file = parts_->file;
  Tokens ids = options.add_special_tokens ? file.before : Tokens();
  const bool finds_special = !options.split_special_tokens && !parts_->config.splits_special_tokens;
  parts_->raw_tokens.split(
      text, ids, [&](const AddedToken& token, std::size_t) { return finds_special || !token.is_special; },
      [&](std::string_view raw) { parts_->encode_raw(raw, finds_special, ids); });
  if (options.add_special_tokens) ids.insert(ids.end(), file.after.begin(), file.after.end());
  return ids;
}

std::string Tokenizer::decode(const Tokens& ids, const DecodeOptions& options) const {
  DecodeStream stream(*this, options);
  std::string decoded;
  for (const Token id : ids) decoded += stream.step(id);
  return decoded + stream.finish();
}

Tokens Tokenizer::apply_chat_template(const std::vector<Message>& messages, const ChatTemplateOptions& options) const {
  const std::optional<jinja::Template>& chat_template = parts_->chat_template;
  if (!chat_template) fail<ValueError>("chat: ", parts_->why_no_chat);
  if (messages.empty()) fail<ValueError>("chat: there must be at least one message");
  jinja::List turns;
  for (const auto& [role, content] : messages) {
    check_utf8("chat: a role", role);
    check_utf8("chat: a message", content);
    turns.emplace_back(jinja::Dict{{"role", jinja::Text(role, true)}, {"content", jinja::Text(content, true)}});
  }
  jinja::Dict variables{{"messages", std::move(turns)},
                        {"add_generation_prompt", jinja::Value(options.add_generation_prompt)},
                        {"tools", jinja::None()},
                        {"documents", jinja::None()}};
  for (const auto& [name, content] : parts_->config.named_tokens) variables.emplace_back(name, jinja::Text(content));
  jinja::Text rendered;
  try {
    rendered = chat_template->render(std::move(variables));
  } catch (const ValueError& error) {
    fail<ValueError>("chat: ", error.what());
  }
  Tokens ids;
  parts_->chat_tokens.split(
      rendered.bytes(), ids,
      [&](const AddedToken& token, std::size_t start) {
        return !token.is_special ||
               !(parts_->config.splits_special_tokens || rendered.has_foreign(start, token.content.size()));
      },
      [&](std::string_view raw) { parts_->encode_raw(raw, false, ids); });
  return ids;
}

DecodeStream::DecodeStream(Tokenizer tokenizer, const DecodeOptions& options)
    : tokenizer_(std::move(tokenizer)), options_(options) {}

std::string DecodeStream::step(Token id) {
  if (id < 0) fail<ValueError>("decode: ", id, " is not a token");
  if (id >= tokenizer_.vocab_size()) return {};
  const TokenizerFile::Spelling& spelling = tokenizer_.parts_->file.spellings[id];
  if (!options_.skip_special_tokens || !spelling.is_special) unfinished_ += spelling.bytes;
  return take_characters(unfinished_);
}

std::string DecodeStream::finish() {
  return std::string(std::exchange(unfinished_, {}).empty() ? "" : replacement_character);
}

}  // namespace frit::llm
