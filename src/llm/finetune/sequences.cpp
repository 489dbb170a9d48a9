#include "llm/finetune/sequences.hpp"

#include "llm/finetune/records.hpp"
#include "llm/json_fields.hpp"
#include "llm/tokenizer/batch.hpp"

namespace frit::models {
namespace {

using llm::Json;
using llm::member;
using llm::Message;
using llm::Tokens;

// A chat if it has messages, and plain text if it has no prompt.
struct Example {
  std::int64_t line = 0;
  std::vector<Message> messages = {};
  std::vector<std::size_t> answers = {};  // The messages to learn.
  std::optional<std::string> prompt = {};
  std::string completion = {};
};

std::string content_of(const Json& message) {
  const Json& content = member(message, "content");
  if (!content.is_array()) return llm::string_in(content, "a message's content");
  std::string joined;
  for (const Json& part : content) {
    if (member(part, "type") != "text") fail<ValueError>("a message has a part that is not of the type 'text'");
    joined += llm::string_at(part, "text");
  }
  return joined;
}

void add_messages(Example& example, const Json& messages, bool has_answers) {
  for (const Json& message : messages) {
    for (const char* name : {"tool_calls", "function_call", "reasoning_content"}) {
      const Json& value = member(message, name);
      if (value.is_string() ? !llm::string_in(value, name).empty() : !value.empty())
        fail<ValueError>("a message has ", name, "; frit does not train on that");
    }
    const std::string role = field_name(llm::string_in(member(message, "role"), "a message's role"));
    if (role != "system" && role != "user" && role != "assistant")
      fail<ValueError>("a message has the role ", llm::shown(role), ", not system, user or assistant");
    const Json& weight = member(message, "weight");
    if (!weight.is_null() && weight != 0 && weight != 1) fail<ValueError>("a message's weight must be 0 or 1");
    if (has_answers && role == "assistant" && weight != 0) example.answers.push_back(example.messages.size());
    example.messages.push_back({role, content_of(message)});
  }
  if (has_answers && example.answers.empty()) fail<ValueError>("it has no message of the assistant to learn");
  if (has_answers && example.answers.front() == 0) fail<ValueError>("the assistant's message answers nothing");
}

Example example_of(const Json& record, std::int64_t line, const std::string& text_field) {
  Example example{line};
  if (!member(record, "tools").empty()) fail<ValueError>("it has tools; frit does not train on those");
  const Json &prompt = member(record, "prompt"), &completion = member(record, "completion");
  if (!text_field.empty() && member(record, text_field.c_str()).is_null())
    fail<ValueError>("it has ", fields_of(record), ", but not ", llm::shown(text_field));
  if (!text_field.empty()) {
    example.completion = llm::string_at(record, text_field.c_str());
  } else if (!member(record, "messages").is_null()) {
    add_messages(example, llm::list_at(record, "messages"), true);
  } else if (prompt.is_array()) {
    add_messages(example, prompt, false);
    add_messages(example, llm::list_at(record, "completion"), true);
  } else if (!prompt.is_null() || !completion.is_null()) {
    example.prompt = llm::string_in(prompt, "prompt");
    example.completion = llm::string_in(completion, "completion");
  } else if (record.contains("text")) {
    example.completion = llm::string_at(record, "text");
  } else {
    fail<ValueError>("it has ", fields_of(record), ", and needs 'messages', or 'prompt' and 'completion', or 'text'");
  }
  if (example.messages.empty() && example.completion.empty())
    fail<ValueError>("its ", example.prompt ? "completion" : "text", " is empty");
  return example;
}

std::size_t shared_start(const Tokens& a, const Tokens& b) { return std::ranges::mismatch(a, b).in1 - a.begin(); }

void mark_targets(Sequence& sequence, std::size_t first, std::size_t end) {
  sequence.is_target.resize(sequence.ids.size());
  for (std::size_t i = std::max<std::size_t>(first, 1); i < end; ++i) sequence.is_target[i] = true;
}

class Encoder {
 public:
  Encoder(const llm::Tokenizer& tokenizer, Tokens end_tokens, std::size_t max_length)
      : tokenizer_(tokenizer), end_tokens_(std::move(end_tokens)), max_length_(max_length) {
    if (const auto own = tokenizer.eos_token_id()) end_tokens_.insert(end_tokens_.begin(), *own);
  }

  TokenizedExample operator()(const Example& example) const {
    const bool is_chat = !example.messages.empty();
    TokenizedExample result{example.line, is_chat ? of_chat(example) : of_text(example)};
    for (Sequence& sequence : result.sequences) {
      result.is_cut |= last_target(sequence) >= max_length_;
      sequence.is_target.resize(std::min(sequence.ids.size(), max_length_));
      sequence.is_target.resize(last_target(sequence) + 1);
      sequence.ids.resize(sequence.is_target.size());
    }
    std::erase_if(result.sequences, [](const Sequence& sequence) { return last_target(sequence) == 0; });
    if (result.sequences.empty() && result.is_cut)
      fail<ValueError>("its answer starts after the first ", max_length_, " tokens; shorten it, or raise max_length");
    if (result.sequences.empty()) fail<ValueError>("it has no token to learn");
    return result;
  }

 private:
  // 0 if there is none.
  static std::size_t last_target(const Sequence& sequence) {
    const auto found = std::find(sequence.is_target.rbegin(), sequence.is_target.rend(), true);
    return found == sequence.is_target.rend() ? 0 : sequence.is_target.rend() - found - 1;
  }

  // The prompt and the completion are encoded together, so that the tokens where they meet are the usual ones.
  [[nodiscard]] std::vector<Sequence> of_text(const Example& example) const {
    const auto encode = [&](const std::string& words) { return tokenizer_.encode(words, {true, true}); };
    Sequence whole{encode(example.prompt.value_or("") + example.completion), {}};
    if (!end_tokens_.empty() && (whole.ids.empty() || whole.ids.back() != end_tokens_[0]))
      whole.ids.push_back(end_tokens_[0]);
    if (example.prompt) {
      mark_targets(whole, shared_start(whole.ids, encode(*example.prompt)), whole.ids.size());
      return {whole};
    }
    // The pieces overlap by one token, since nothing predicts a piece's first.
    std::vector<Sequence> pieces;
    for (std::size_t start = 0; start + 1 < whole.ids.size(); start += max_length_ - 1) {
      const auto piece = std::span(whole.ids).subspan(start, std::min(max_length_, whole.ids.size() - start));
      mark_targets(pieces.emplace_back(Tokens(piece.begin(), piece.end()), std::vector<bool>()), 1, piece.size());
    }
    return pieces;
  }

  // An answer is what the template adds to the prompt that `chat` would give the model, up to the end token. A template
  // may write earlier turns otherwise than the last, and the chat is then several sequences.
  [[nodiscard]] std::vector<Sequence> of_chat(const Example& example) const {
    const auto encode = [&](std::size_t count, bool asks) {
      const auto messages = std::span(example.messages).first(count);
      return tokenizer_.apply_chat_template({messages.begin(), messages.end()}, {asks});
    };
    std::vector<Sequence> sequences;
    for (const std::size_t answer : example.answers) {
      Tokens ids = encode(answer + 1, false);
      const auto start = ids.begin() + static_cast<std::ptrdiff_t>(shared_start(ids, encode(answer, true)));
      const auto end_token = std::find_first_of(start, ids.end(), end_tokens_.begin(), end_tokens_.end());
      const std::size_t first = start - ids.begin();
      if (end_token != ids.end()) ids.erase(end_token + 1, ids.end());
      if (sequences.empty() || shared_start(sequences.back().ids, ids) < sequences.back().ids.size())
        sequences.emplace_back();
      sequences.back().ids = std::move(ids);
      mark_targets(sequences.back(), first, sequences.back().ids.size());
    }
    return sequences;
  }

  const llm::Tokenizer& tokenizer_;
  Tokens end_tokens_;
  std::size_t max_length_;
};

}  // namespace

std::vector<TokenizedExample> read_sequences(const std::filesystem::path& path, const std::string& text_field,
                                             const llm::Tokenizer& tokenizer, const Tokens& end_tokens,
                                             std::int64_t max_length) {
  std::vector<Example> examples;
  const auto key_fields = text_field.empty() ? std::vector<std::string>{"prompt", "text"} : std::vector{text_field};
  read_records(path, key_fields, [&](const Json& record, std::int64_t line) {
    examples.push_back(example_of(record, line, text_field));
  });
  const Encoder encode(tokenizer, end_tokens, max_length);
  std::vector<TokenizedExample> tokenized(examples.size());
  llm::encode_rows(examples.size(), std::filesystem::file_size(path), [&](std::size_t i) {
    try {
      tokenized[i] = encode(examples[i]);
    } catch (const Error& error) {
      refuse_line(path, examples[i].line, error.what());
    }
    return llm::Encoding();
  });
  return tokenized;
}

}  // namespace frit::models
