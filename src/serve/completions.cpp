#include "serve/completions.hpp"

#include "serve/generation.hpp"
#include "serve/logprobs.hpp"
#include "serve/replies.hpp"

namespace frit::serve {
namespace {

using Kind = llm::AnswerDelta::Kind;

const char* name_of(Finish finish) {
  return finish == Finish::Stop ? "stop" : finish == Finish::Length ? "length" : "tool_calls";
}

Json json_of(const Usage& usage) {
  Json counts{{"prompt_tokens", usage.prompt_tokens},
              {"completion_tokens", usage.completion_tokens},
              {"total_tokens", usage.prompt_tokens + usage.completion_tokens}};
  counts["prompt_tokens_details"]["cached_tokens"] = usage.cached_tokens;
  if (usage.reasoning_tokens > 0) counts["completion_tokens_details"]["reasoning_tokens"] = usage.reasoning_tokens;
  return counts;
}

Json json_of(const llm::ToolCall& call) {
  return {{"id", call.id}, {"type", "function"}, {"function", {{"name", call.name}, {"arguments", call.arguments}}}};
}

// What the two OpenAI routes share: the envelope around their choices, whole or as a stream of chunks.
class Completion {
 public:
  Completion(Engine& engine, Order order, const char* id_prefix, const char* object)
      : streams_(order.streams),
        streams_usage_(order.streams_usage),
        choices_(std::ssize(order.sequences)),
        envelope_{{"id", new_id(id_prefix)}, {"object", object}, {"created", unix_time()}, {"model", order.model}},
        chunk_start_(spelled(envelope_)),
        generation_(engine, std::move(order)) {
    chunk_start_.back() = ',';
    chunk_start_ = text("data: ", chunk_start_, streams_usage_ ? R"("usage":null,)" : "", R"("choices":[{"index":)");
  }
  Completion(const Completion&) = delete;
  Completion& operator=(const Completion&) = delete;
  virtual ~Completion() = default;

  static Reply reply(const std::shared_ptr<Completion>& completion, const IsConnected& is_connected) {
    if (!completion->streams_) return {200, spelled(completion->whole(is_connected))};
    return event_stream(
        [completion](const Send& send, const IsConnected& is_there) { completion->stream(send, is_there); });
  }

 protected:
  // A chunk is written as text, since there is one for each token. The choice's own members go between these two.
  std::string& open_chunk(std::int64_t choice) {
    chunks_ += chunk_start_;
    append_integer(chunks_, choice);
    return chunks_;
  }

  void close_chunk(const Json& logprobs = nullptr, std::optional<Finish> finish = {}) {
    chunks_.append(R"(,"logprobs":)").append(logprobs.is_null() ? "null" : spelled(logprobs));
    chunks_.append(R"(,"finish_reason":)").append(finish ? text("\"", name_of(*finish), "\"") : "null");
    chunks_ += "}]}\n\n";
  }

  [[nodiscard]] const Generation& generation() const { return generation_; }

 private:
  virtual void write_opening(std::int64_t choice) = 0;
  virtual void write(Event& event) = 0;
  // From all of a choice's events, joined.
  virtual void fill(Json& choice, Event& sum) = 0;

  Json whole(const IsConnected& is_connected) {
    std::vector<Event> sums(choices_);
    for (Event& event : generation_.wait_for_end(is_connected)) {
      Event& sum = sums[event.choice];
      std::ranges::move(event.deltas, std::back_inserter(sum.deltas));
      std::ranges::move(event.logprobs, std::back_inserter(sum.logprobs));
      sum.choice = event.choice;
      sum.finish = event.finish;
    }
    Json reply = envelope_;
    reply["usage"] = json_of(generation_.usage());
    for (Event& sum : sums) {
      Json choice{{"index", sum.choice}, {"finish_reason", name_of(sum.finish.value_or(Finish::Stop))}};
      fill(choice, sum);
      reply["choices"].push_back(std::move(choice));
    }
    return reply;
  }

  void stream(const Send& send, const IsConnected& is_connected) try {
    for (std::int64_t choice = 0; choice < choices_; ++choice) write_opening(choice);
    while (!generation_.is_finished()) {
      if (chunks_.empty() ? !is_connected() : !send(chunks_)) return;
      chunks_.clear();
      for (Event& event : generation_.next_events()) write(event);
    }
    if (streams_usage_) {
      Json last = envelope_;
      last["choices"] = Json::array();
      last["usage"] = json_of(generation_.usage());
      chunks_ += text("data: ", spelled(last), "\n\n");
    }
    send(chunks_ + "data: [DONE]\n\n");
  } catch (const std::exception&) {
    send(text("data: ", spelled(error_of(refusal_for(std::current_exception()))), "\n\n"));
  }

  bool streams_;
  bool streams_usage_;
  std::int64_t choices_;
  Json envelope_;
  std::string chunk_start_;
  std::string chunks_;
  Generation generation_;
};

class ChatCompletion final : public Completion {
 public:
  ChatCompletion(Engine& engine, const llm::Model& model, Order order, const char* object, bool has_logprobs)
      : Completion(engine, std::move(order), "chatcmpl-", object), model_(model), has_logprobs_(has_logprobs) {}

 private:
  void write_opening(std::int64_t choice) override {
    open_chunk(choice) += R"(,"delta":{"role":"assistant","content":""})";
    close_chunk();
  }

  void write(Event& event) override {
    Json logprobs = logprobs_of(event);
    if (event.logprobs.empty()) logprobs = nullptr;
    for (const llm::AnswerDelta& delta : event.deltas) {
      append_delta(open_chunk(event.choice), delta);
      close_chunk(std::exchange(logprobs, nullptr));
    }
    if (logprobs.is_null() && !event.finish) return;
    open_chunk(event.choice) += R"(,"delta":{})";
    close_chunk(logprobs, event.finish);
  }

  static void append_delta(std::string& out, const llm::AnswerDelta& delta) {
    out += R"(,"delta":{)";
    if (delta.kind == Kind::Content || delta.kind == Kind::Reasoning) {
      out += delta.kind == Kind::Content ? R"("content":)" : R"("reasoning_content":)";
      append_json_string(out, delta.text);
    } else {
      out += text(R"("tool_calls":[{"index":)", delta.call_index);
      out += delta.kind == Kind::Arguments
                 ? R"(,"function":{"arguments":)"
                 : text(R"(,"id":")", delta.call_id, R"(","type":"function","function":{"arguments":"","name":)");
      append_json_string(out, delta.text);
      out += "}}]";
    }
    out += '}';
  }

  void fill(Json& choice, Event& sum) override {
    const llm::Message& answer = generation().message(sum.choice);
    Json message{{"role", answer.role}, {"content", answer.has_content ? Json(answer.content) : Json()}};
    if (answer.reasoning) message["reasoning_content"] = *answer.reasoning;
    for (const llm::ToolCall& call : answer.tool_calls) message["tool_calls"].push_back(json_of(call));
    choice["message"] = std::move(message);
    choice["logprobs"] = logprobs_of(sum);
  }

  // The end token is no part of the message.
  Json logprobs_of(Event& event) const {
    if (!has_logprobs_) return nullptr;
    if (event.finish && event.finish != Finish::Length && !event.logprobs.empty()) {
      const llm::Token last = event.logprobs.back().token;
      if (last == model_.tokenizer().eos_token_id() || std::ranges::count(model_.eos_token_ids(), last) > 0)
        event.logprobs.pop_back();
    }
    Json logprobs{{"refusal", nullptr}};
    logprobs["content"] = chat_logprobs(model_.tokenizer(), event.logprobs);
    return logprobs;
  }

  const llm::Model& model_;
  bool has_logprobs_;
};

class TextCompletion final : public Completion {
 public:
  struct Choice {
    std::string echo;
    std::optional<TextLogprobs> logprobs;
  };

  TextCompletion(Engine& engine, Order order, std::vector<Choice> choices)
      : Completion(engine, std::move(order), "cmpl-", "text_completion"), choices_(std::move(choices)) {}

 private:
  void write_opening(std::int64_t /*choice*/) override {}

  void write(Event& event) override {
    const std::string piece = text_of(event);
    if (!piece.empty() || !event.logprobs.empty() || (event.finish && choices_[event.choice].logprobs)) {
      append_json_string(open_chunk(event.choice).append(R"(,"text":)"), piece);
      close_chunk(logprobs_of(event));
    }
    if (!event.finish) return;
    open_chunk(event.choice) += R"(,"text":"")";
    close_chunk(nullptr, event.finish);
  }

  void fill(Json& choice, Event& sum) override {
    choice["text"] = text_of(sum);
    choice["logprobs"] = logprobs_of(sum);
  }

  std::string text_of(const Event& event) {
    std::string joined = std::exchange(choices_[event.choice].echo, {});
    for (const llm::AnswerDelta& delta : event.deltas) joined += delta.text;
    return joined;
  }

  Json logprobs_of(const Event& event) {
    std::optional<TextLogprobs>& logprobs = choices_[event.choice].logprobs;
    return logprobs ? logprobs->next(event.logprobs) : Json();
  }

  std::vector<Choice> choices_;
};

}  // namespace

Reply complete_chat(Engine& engine, const llm::Model& model, Order order, const IsConnected& is_connected) {
  const char* const object = order.streams ? "chat.completion.chunk" : "chat.completion";
  const bool has_logprobs = order.sequences.front().options.logprobs.has_value();
  return Completion::reply(std::make_shared<ChatCompletion>(engine, model, std::move(order), object, has_logprobs),
                           is_connected);
}

Reply complete_text(Engine& engine, const llm::Model& model, Order order, const IsConnected& is_connected) {
  std::vector<TextCompletion::Choice> choices;
  for (const auto& [prompt, options] : order.sequences) {
    TextCompletion::Choice& choice = choices.emplace_back();
    if (order.echoes) choice.echo = model.tokenizer().decode(prompt, {.skip_special_tokens = true});
    if (options.logprobs)
      choice.logprobs.emplace(model.tokenizer(), order.echoes ? std::optional(prompt.front()) : std::nullopt);
  }
  return Completion::reply(std::make_shared<TextCompletion>(engine, std::move(order), std::move(choices)),
                           is_connected);
}

Reply generate_ids(Engine& engine, Order order, const IsConnected& is_connected) {
  const auto start = std::chrono::steady_clock::now();
  llm::Tokens ids = order.sequences.front().prompt;
  for (const Event& event : Generation(engine, std::move(order)).wait_for_end(is_connected)) {
    if (event.token) ids.push_back(*event.token);
  }
  const std::chrono::duration<double, std::milli> latency = std::chrono::steady_clock::now() - start;
  return {200, spelled({{"generated_ids", ids}, {"latency_ms", latency.count()}})};
}

}  // namespace frit::serve
