#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "frit/llm/export.hpp"
#include "frit/tensor.hpp"

namespace frit::llm {

using Token = std::int32_t;
using Tokens = std::vector<Token>;

struct ToolCall {
  std::string name;
  std::string arguments = "{}";  ///< A JSON object.
  std::string id = {};
};

struct Message {
  std::string role;  ///< "system", "user", "assistant" or "tool".
  std::string content;
  std::vector<ToolCall> tool_calls = {};
  std::string tool_call_id = {};  ///< The call that a tool's message answers.
  std::string name = {};          ///< Of that tool, or of the speaker.
  std::optional<std::string> reasoning = {};
  bool has_content = true;  ///< False for null content, which a message with only tool calls has.
};

/// Reads a JSON list of messages, as OpenAI's API or transformers takes them.
FRIT_LLM_API std::vector<Message> parse_messages(std::string_view json);

struct EncodeOptions {
  bool add_special_tokens = true;     ///< Adds what the model expects around a text, such as Llama's first token.
  bool split_special_tokens = false;  ///< Treats the spelling of a special token as ordinary text.
};

/// Which text of a pair loses tokens. A single text is the longest, and the first.
enum class Truncation : std::uint8_t { Off, LongestFirst, OnlyFirst, OnlySecond };

enum class Side : std::uint8_t { Right, Left };

struct BatchOptions {
  std::vector<std::string> text_pairs = {};  ///< A second text for each row, such as the passage to a question.
  Truncation truncation = Truncation::Off;   ///< Without it, a row that is longer than `max_length` is an error.
  /// With the special tokens. Truncation and `pad_to_max_length` take `model_max_length` by default.
  std::optional<std::int64_t> max_length = {};
  bool pad_to_max_length = false;  ///< Otherwise rows are padded to the longest.
  std::int64_t pad_to_multiple_of = 1;
  std::optional<Side> padding_side = {};  ///< By default the configuration's, as is the next.
  std::optional<Side> truncation_side = {};
  bool add_special_tokens = true;
  bool split_special_tokens = false;
  std::optional<Device> device = {};
};

/// Each is int64 [rows, length].
struct TokenBatch {
  Tensor input_ids;
  Tensor attention_mask;  ///< 1 for a token, and 0 for padding.
  Tensor token_type_ids;  ///< For models such as BERT, which text of a pair a token belongs to.
};

struct DecodeOptions {
  bool skip_special_tokens = false;
  bool is_continuation = false;  ///< The tokens follow other text, so a space before the first word stays.
};

struct ChatTemplateOptions {
  bool add_generation_prompt = false;  ///< Ends with the start of the assistant's turn.
  /// Each is JSON: `{"type": "function", "function": {"name": ..., "description": ..., "parameters": ...}}`.
  std::vector<std::string> tools = {};
  std::string template_arguments = {};  ///< A JSON object of further variables, such as `enable_thinking`.
};

/// A BPE, WordPiece or Unigram tokenizer. Copies are cheap, and any number of threads may use one.
class FRIT_LLM_API Tokenizer {
 public:
  /// Reads a model's folder, or a tokenizer.json alone. What it cannot follow raises `FileError`.
  explicit Tokenizer(const std::filesystem::path& path);

  /// One more than the highest id.
  [[nodiscard]] std::int64_t vocab_size() const;
  /// The `eos_token` of the folder's configuration, which ends a turn of a chat.
  [[nodiscard]] std::optional<Token> eos_token_id() const;
  /// What `encode_batch` pads with: the `pad_token`, or without one the `eos_token`.
  [[nodiscard]] Token pad_token_id() const;
  /// The most tokens that the model takes, if the folder's configuration says.
  [[nodiscard]] std::optional<std::int64_t> model_max_length() const;
  /// The tokens of `text`, which must be UTF-8.
  [[nodiscard]] Tokens encode(std::string_view text, const EncodeOptions& options = {}) const;
  /// A padded row for each text, or for each pair. A large batch is encoded on `num_threads()` threads.
  [[nodiscard]] TokenBatch encode_batch(const std::vector<std::string>& texts, const BatchOptions& options = {}) const;
  /// The text of `ids`, with U+FFFD for bytes that are not UTF-8. The ids that pad a model's vocabulary have no text.
  [[nodiscard]] std::string decode(const Tokens& ids, const DecodeOptions& options = {}) const;
  /// The bytes that a token stands for inside a text. They need not be whole characters.
  [[nodiscard]] std::string token_bytes(Token id) const;
  /// The tokens of a conversation, as transformers makes them with the model's chat template. Special-token text inside
  /// a message or a tool stays text. `ChatFormat` also gives tools to a model whose template ignores them.
  [[nodiscard]] Tokens apply_chat_template(const std::vector<Message>& messages,
                                           const ChatTemplateOptions& options = {}) const;

 private:
  friend class ChatTemplate;
  friend class DecodeStream;
  friend class GrammarCache;
  friend struct UnpaddedRows;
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
  bool is_first_;
  int spaces_to_strip_;
  std::string unfinished_;
};

}  // namespace frit::llm
