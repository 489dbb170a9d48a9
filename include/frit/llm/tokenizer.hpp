#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "frit/llm/export.hpp"

namespace frit::llm {

using Token = std::int32_t;
using Tokens = std::vector<Token>;

struct Message {
  std::string role;  ///< "system", "user" or "assistant".
  std::string content;
};

struct EncodeOptions {
  bool add_special_tokens = true;     ///< Adds what the model expects around a text, such as Llama's first token.
  bool split_special_tokens = false;  ///< Treats the spelling of a special token as ordinary text.
};

struct DecodeOptions {
  bool skip_special_tokens = false;
};

struct ChatTemplateOptions {
  bool add_generation_prompt = false;  ///< Ends with the start of the assistant's turn.
};

/// A byte-level BPE tokenizer. Copies are cheap, and any number of threads may use one.
class FRIT_LLM_API Tokenizer {
 public:
  /// Reads a model's folder, or a tokenizer.json alone. What it cannot follow raises `FileError`.
  explicit Tokenizer(const std::filesystem::path& path);

  /// One more than the highest id.
  [[nodiscard]] std::int64_t vocab_size() const;
  /// The `eos_token` of the folder's configuration, which ends a turn of a chat.
  [[nodiscard]] std::optional<Token> eos_token_id() const;
  /// The tokens of `text`, which must be UTF-8.
  [[nodiscard]] Tokens encode(std::string_view text, const EncodeOptions& options = {}) const;
  /// The text of `ids`, with U+FFFD for bytes that are not UTF-8. The ids that pad a model's vocabulary have no text.
  [[nodiscard]] std::string decode(const Tokens& ids, const DecodeOptions& options = {}) const;
  /// The tokens of a conversation, by the model's chat template. Special-token text inside a message stays text.
  [[nodiscard]] Tokens apply_chat_template(const std::vector<Message>& messages,
                                           const ChatTemplateOptions& options = {}) const;

 private:
  friend class DecodeStream;
  struct Parts;
  std::shared_ptr<const Parts> parts_;
};

/// Decodes tokens as they come. Every piece is valid UTF-8, and together they are what `Tokenizer::decode` gives.
class FRIT_LLM_API DecodeStream {
 public:
  explicit DecodeStream(Tokenizer tokenizer, const DecodeOptions& options = {});

  /// The characters that `id` completes.
  std::string step(Token id);
  /// U+FFFD if the last character is unfinished, and otherwise nothing.
  std::string finish();

 private:
  Tokenizer tokenizer_;
  DecodeOptions options_;
  std::string unfinished_;
};

}  // namespace frit::llm
