#include "frit/llm/tokenizer.hpp"

#include <algorithm>
#include <array>

#include "core/lru_cache.hpp"
#include "core/shape.hpp"
#include "core/text.hpp"
#include "frit/settings.hpp"
#include "llm/folder.hpp"
#include "llm/gguf/file.hpp"
#include "llm/grammar/cache.hpp"
#include "llm/templates/chat_template.hpp"
#include "llm/tokenizer/added_tokens.hpp"
#include "llm/tokenizer/batch.hpp"
#include "llm/tokenizer/tokenizer_file.hpp"
#include "llm/tokenizer/utf8.hpp"

namespace frit::llm {
namespace {

constexpr std::size_t longest_text = std::size_t{1} << 30;

void check_text(std::string_view what, std::string_view text) {
  if (text.size() > longest_text) fail<ValueError>(what, " is longer than ", longest_text, " bytes");
  check_utf8(what, text);
}

}  // namespace

struct Tokenizer::Parts {
  Parts(const std::filesystem::path& path, TokenizerConfig settings)
      : config(std::move(settings)), file(read_tokenizer_file(path, config)) {
    std::vector<AddedToken> raw;
    std::vector<AddedToken> normalized;
    std::vector<AddedToken> in_chats;
    for (const AddedToken& token : file.added) {
      (token.is_normalized ? normalized : raw).push_back(token);
      if (token.is_normalized) normalized.back().content = file.normalizer(token.content);
      if (!token.is_normalized || token.is_special) in_chats.push_back(token);
    }
    raw_tokens = AddedTokens(std::move(raw));
    normalized_tokens = AddedTokens(std::move(normalized));
    chat_tokens = AddedTokens(std::move(in_chats));
    end_token = named_token("eos_token");
    pad_token = named_token("pad_token").value_or(file.pad_id.value_or(config.pad_id.value_or(end_token.value_or(0))));
  }

  [[nodiscard]] std::optional<Token> named_token(const std::string& name) const {
    const auto named = config.named_tokens.find(name);
    if (named == config.named_tokens.end()) return std::nullopt;
    const auto found = std::ranges::find(file.added, named->second, &AddedToken::content);
    return found == file.added.end() ? std::nullopt : std::optional(found->id);
  }

  void encode_words(std::string_view plain, bool is_start, bool has_special_tokens, Tokens& ids) const {
    const Words words = file.pre_tokenizer(plain, is_start);
    if (const auto* const pairs = std::get_if<BytePairs>(&file.model)) return pairs->encode(words.list, ids);
    if (const auto* const pieces = std::get_if<WordPieces>(&file.model)) return pieces->encode(words.list, ids);
    std::function<bool(Token)> is_barred;
    if (!has_special_tokens) is_barred = [this](Token id) { return file.spellings[id].is_special; };
    std::get<Unigram>(file.model).encode(words.list, ids, is_barred);
  }

  // Text that has none of the added tokens that come before the normalizer.
  void encode_raw(std::string_view raw, bool is_start, bool has_special_tokens, Tokens& ids) const {
    const std::string normalized = file.normalizer(raw);
    normalized_tokens.split(
        normalized, ids, [&](const AddedToken& token, std::size_t) { return has_special_tokens || !token.is_special; },
        [&](std::string_view plain) {
          encode_words(plain, is_start && plain.data() == normalized.data(), has_special_tokens, ids);
        });
  }

  // Each turn of a chat brings all earlier messages again.
  void encode_in_chat(std::string_view raw, bool is_start, Tokens& ids) const {
    constexpr std::size_t shortest = 64, longest = 256 << 10;
    if (raw.size() < shortest || raw.size() > longest) return encode_raw(raw, is_start, false, ids);
    const std::string key = text(is_start ? "^" : " ", raw);
    std::shared_ptr<const Tokens> known = recent_messages.find(key);
    if (!known) {
      Tokens own;
      encode_raw(raw, is_start, false, own);
      const std::size_t bytes = key.size() + std::span(own).size_bytes();
      known = recent_messages.insert(key, std::make_shared<const Tokens>(std::move(own)), bytes);
    }
    ids.insert(ids.end(), known->begin(), known->end());
  }

  [[nodiscard]] Tokens encode(std::string_view text, bool splits_special_tokens) const {
    const bool finds_special = !splits_special_tokens && !config.splits_special_tokens;
    Tokens ids;
    raw_tokens.split(
        text, ids, [&](const AddedToken& token, std::size_t) { return finds_special || !token.is_special; },
        [&](std::string_view raw) { encode_raw(raw, raw.data() == text.data(), finds_special, ids); });
    return ids;
  }

  TokenizerConfig config;
  TokenizerFile file;
  std::optional<Token> end_token;
  Token pad_token = 0;
  mutable std::once_flag has_grammars;
  mutable std::unique_ptr<GrammarCache> grammars;
  AddedTokens raw_tokens;
  AddedTokens normalized_tokens;
  AddedTokens chat_tokens;  // Every special token is found before normalizing, while it is known who wrote each byte.
  ChatTemplate chat_template;
  mutable LruCache<const Tokens> recent_messages{4 << 20};  // By their bytes.
};

Tokenizer::Tokenizer(const std::filesystem::path& path) {
  std::error_code ignored;
  const bool is_folder = std::filesystem::is_directory(path, ignored) || gguf::is_gguf(path);
  TokenizerConfig config = is_folder ? read_tokenizer_config(path) : TokenizerConfig();
  std::filesystem::path file = is_folder ? path / "tokenizer.json" : path;
  if (config.is_bert && !is_file(file)) file = path / "vocab.txt";
  if (is_folder && !is_file(file)) fail<FileError>(quoted_path(path), " has no tokenizer.json");
  auto parts = std::make_shared<Parts>(file, std::move(config));
  if (is_folder) parts->chat_template = ChatTemplate(path, parts->config.named_tokens);
  parts_ = std::move(parts);
}

std::int64_t Tokenizer::vocab_size() const { return std::ssize(parts_->file.spellings); }

std::optional<Token> Tokenizer::eos_token_id() const { return parts_->end_token; }

Token Tokenizer::pad_token_id() const { return parts_->pad_token; }

std::optional<std::int64_t> Tokenizer::model_max_length() const { return parts_->config.max_length; }

Tokens Tokenizer::encode(std::string_view text, const EncodeOptions& options) const {
  check_text("encode: the text", text);
  const Tokens ids = parts_->encode(text, options.split_special_tokens);
  return parts_->file.post_processor({&ids, 1}, options.add_special_tokens).ids;
}

UnpaddedRows::UnpaddedRows(const Tokenizer& tokenizer, const std::vector<std::string>& texts,
                           const BatchOptions& options) {
  const Tokenizer::Parts& parts = *tokenizer.parts_;
  const std::vector<std::string>& pairs = options.text_pairs;
  if (!pairs.empty() && pairs.size() != texts.size())
    fail<ValueError>("encode_batch: there are ", texts.size(), " texts, but ", pairs.size(), " second texts");
  if (options.truncation == Truncation::OnlySecond && pairs.size() != texts.size())
    fail<ValueError>("encode_batch: truncating only the second text needs pairs");
  if (options.pad_to_multiple_of < 1 || options.pad_to_multiple_of > INT32_MAX)
    fail<ValueError>("encode_batch: pad_to_multiple_of must be from 1 to ", INT32_MAX, ", not ",
                     options.pad_to_multiple_of);
  const bool uses_models_limit =
      !options.max_length && (options.truncation != Truncation::Off || options.pad_to_max_length);
  limit = uses_models_limit ? tokenizer.model_max_length() : options.max_length;
  if (options.pad_to_max_length && !limit)
    fail<ValueError>("encode_batch: the tokenizer has no model_max_length, so padding to it needs max_length");
  const PostProcessor& post_processor = parts.file.post_processor;
  const std::size_t count = pairs.empty() ? 1 : 2;
  const std::int64_t added = options.add_special_tokens ? post_processor.special_tokens(count) : 0;
  if (limit && (*limit <= added || *limit > INT32_MAX))
    fail<ValueError>("encode_batch: max_length must be from ", added + 1, " to ", INT32_MAX, ", not ", *limit);

  std::size_t bytes = 0;
  for (std::size_t row = 0; row < texts.size(); ++row)
    bytes += texts[row].size() + (count == 2 ? pairs[row].size() : 0);
  rows = encode_rows(texts.size(), bytes, [&](std::size_t row) {
    std::array<Tokens, 2> ids;
    for (std::size_t i = 0; i < count; ++i) {
      const std::string& given = (i == 0 ? texts : pairs)[row];
      check_text(text("encode_batch: ", i == 0 ? "text " : "second text ", row), given);
      ids[i] = parts.encode(given, options.split_special_tokens);
    }
    const std::span used(ids.data(), count);
    if (limit && !truncate(used, *limit - added, options.truncation,
                           options.truncation_side.value_or(parts.config.truncation_side)))
      fail<ValueError>(
          "encode_batch: row ", row, " has ", std::ssize(ids[0]) + std::ssize(ids[1]) + added,
          " tokens, and max_length is ", *limit,
          options.truncation == Truncation::Off ? "; turn on truncation" : "; the text that may be cut is too short");
    return post_processor(used, options.add_special_tokens);
  });
}

TokenBatch Tokenizer::encode_batch(const std::vector<std::string>& texts, const BatchOptions& options) const {
  const auto [rows, limit] = UnpaddedRows(*this, texts, options);
  std::int64_t length = options.pad_to_max_length ? limit.value_or(0) : 0;
  for (const Encoding& row : rows) length = std::max(length, std::ssize(row.ids));
  length = round_up(length, options.pad_to_multiple_of);
  return padded(rows, length, pad_token_id(), options.padding_side.value_or(parts_->config.padding_side),
                options.device.value_or(default_device()));
}

std::string Tokenizer::decode(const Tokens& ids, const DecodeOptions& options) const {
  DecodeStream stream(*this, options);
  std::string decoded;
  for (const Token id : ids) decoded += stream.step(id);
  return decoded + stream.finish();
}

std::string Tokenizer::token_bytes(Token id) const {
  if (id < 0) fail<ValueError>("token_bytes: ", id, " is not a token");
  if (id >= vocab_size()) return {};
  const std::optional<std::string>& spelling = parts_->file.spellings[id].token;
  return spelling ? parts_->file.decoder.bytes_of_token(*spelling, false) : "";
}

Tokens Tokenizer::apply_chat_template(const std::vector<Message>& messages, const ChatTemplateOptions& options) const {
  return ChatTemplate::encode(*this, parts_->chat_template.render(messages, options));
}

const ChatTemplate& ChatTemplate::of(const Tokenizer& tokenizer) { return tokenizer.parts_->chat_template; }

Tokens ChatTemplate::encode(const Tokenizer& tokenizer, const jinja::Text& rendered) {
  const Tokenizer::Parts& parts = *tokenizer.parts_;
  Tokens ids;
  parts.chat_tokens.split(
      rendered.bytes(), ids,
      [&](const AddedToken& token, std::size_t start) {
        return !token.is_special ||
               !(parts.config.splits_special_tokens || rendered.has_foreign(start, token.content.size()));
      },
      [&](std::string_view raw) { parts.encode_in_chat(raw, raw.data() == rendered.bytes().data(), ids); });
  return ids;
}

const AddedToken* ChatTemplate::added_token(const Tokenizer& tokenizer, std::string_view spelling) {
  const std::vector<AddedToken>& added = tokenizer.parts_->file.added;
  const auto found = std::ranges::find(added, spelling, &AddedToken::content);
  return found == added.end() ? nullptr : &*found;
}

GrammarCache& GrammarCache::of(const Tokenizer& tokenizer) {
  const Tokenizer::Parts& parts = *tokenizer.parts_;
  std::call_once(parts.has_grammars,
                 [&] { parts.grammars = std::make_unique<GrammarCache>(grammar::TokenTable(parts.file)); });
  return *parts.grammars;
}

DecodeStream::DecodeStream(Tokenizer tokenizer, const DecodeOptions& options)
    : tokenizer_(std::move(tokenizer)),
      options_(options),
      is_first_(!options.is_continuation),
      spaces_to_strip_(is_first_ ? tokenizer_.parts_->file.decoder.stripped_spaces() : 0) {}

std::string DecodeStream::step(Token id) {
  if (id < 0) fail<ValueError>("decode: ", id, " is not a token");
  if (id >= tokenizer_.vocab_size()) return {};
  const TokenizerFile& file = tokenizer_.parts_->file;
  const TokenizerFile::Spelling& spelling = file.spellings[id];
  if (!spelling.token || (options_.skip_special_tokens && spelling.is_special)) return {};
  unfinished_ += file.decoder.bytes_of_token(*spelling.token, std::exchange(is_first_, false));
  for (; spaces_to_strip_ > 0 && unfinished_.starts_with(' '); --spaces_to_strip_) unfinished_.erase(0, 1);
  if (!unfinished_.empty()) spaces_to_strip_ = 0;
  return take_characters(unfinished_);
}

std::string DecodeStream::finish() {
  return std::string(std::exchange(unfinished_, {}).empty() ? "" : replacement_character);
}

}  // namespace frit::llm
