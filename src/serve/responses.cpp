#include "serve/responses.hpp"

#include "serve/generation.hpp"
#include "serve/logprobs.hpp"
#include "serve/replies.hpp"
#include "serve/responses_request.hpp"

namespace frit::serve {
namespace {

using Kind = llm::AnswerDelta::Kind;

Order order_of(const RequestReader& reader, const Json& request) try {
  return reader.chat(as_chat_request(request));
} catch (const Refusal& refusal) {
  const std::string param = responses_name_of(refusal.param);
  std::string message = refusal.what();
  if (message.starts_with(text("'", refusal.param, "'"))) message.replace(1, refusal.param.size(), param);
  throw Refusal(refusal.status, message, param, refusal.code);
}

// A response repeats its request's settings.
Json empty_response(const Json& request, const Order& order) {
  const llm::GenerateOptions& options = order.sequences.front().options;
  Json response{{"id", new_id("resp_")},
                {"object", "response"},
                {"created_at", unix_time()},
                {"model", order.model},
                {"status", "in_progress"},
                {"output", Json::array()},
                {"temperature", options.temperature},
                {"top_p", options.top_p},
                {"store", false},
                {"parallel_tool_calls", true},
                {"tool_choice", "auto"},
                {"tools", Json::array()},
                {"metadata", Json::object()}};
  response["text"]["format"]["type"] = "text";
  for (const char* name : {"error", "incomplete_details", "usage", "previous_response_id", "instructions",
                           "max_output_tokens", "reasoning"})
    response[name] = nullptr;
  for (const char* name : {"parallel_tool_calls", "tool_choice", "tools", "metadata", "text", "instructions",
                           "max_output_tokens", "reasoning"}) {
    if (!field(request, name).is_null()) response[name] = field(request, name);
  }
  return response;
}

Json json_of(const Usage& usage) {
  return {{"input_tokens", usage.prompt_tokens},
          {"input_tokens_details", {{"cached_tokens", usage.cached_tokens}, {"cache_write_tokens", 0}}},
          {"output_tokens", usage.completion_tokens},
          {"output_tokens_details", {{"reasoning_tokens", usage.reasoning_tokens}}},
          {"total_tokens", usage.prompt_tokens + usage.completion_tokens}};
}

// The output item that is being generated: reasoning, a message, or a call, whose kind is `Arguments`.
struct Item {
  [[nodiscard]] const char* event_name() const {
    return kind == Kind::Reasoning ? "reasoning_text"
           : kind == Kind::Content ? "output_text"
                                   : "function_call_arguments";
  }

  [[nodiscard]] Json part() const {
    Json json{{"type", event_name()}, {"text", text}};
    if (kind == Kind::Content) json.update({{"annotations", Json::array()}, {"logprobs", logprobs}});
    return json;
  }

  [[nodiscard]] Json whole(std::string_view status) const {
    Json json{{"id", id}, {"status", status}};
    if (kind == Kind::Arguments) {
      json.update({{"type", "function_call"}, {"call_id", call_id}, {"name", function}, {"arguments", text}});
      return json;
    }
    json.update(kind == Kind::Content ? Json{{"type", "message"}, {"role", "assistant"}}
                                      : Json{{"type", "reasoning"}, {"summary", Json::array()}});
    json["content"] = status == "in_progress" ? Json::array() : Json::array({part()});
    return json;
  }

  Kind kind;
  std::string id;
  std::string place = {};  // The members by which an event names it, as JSON.
  std::string call_id = {};
  std::string function = {};
  std::string text = {};
  Json logprobs = Json::array();
};

// Builds the response, and for a stream the events that describe each change to it.
class Response {
 public:
  Response(Engine& engine, const llm::Model& model, const Json& request, Order order)
      : model_(model),
        streams_(order.streams),
        response_(empty_response(request, order)),
        generation_(engine, std::move(order)) {}

  Reply whole(const IsConnected& is_connected) {
    for (Event& event : generation_.wait_for_end(is_connected)) take(event);
    return {200, spelled(response_)};
  }

  void stream(const Send& send, const IsConnected& is_connected) {
    try {
      for (const char* type : {"created", "in_progress"}) write(type, {{"response", response_}});
      while (!generation_.is_finished()) {
        if (events_.empty() ? !is_connected() : !send(events_)) return;
        events_.clear();
        for (Event& event : generation_.next_events()) take(event);
      }
    } catch (const std::exception&) {
      response_["error"] = {{"code", "server_error"}, {"message", refusal_for(std::current_exception()).what()}};
      end("failed");
    }
    send(events_);
  }

 private:
  // An event is written as text, since there is one for each token. Its own members follow, each after a comma.
  std::string& open_event(std::string_view type, std::string_view stage = {}) {
    events_.append("event: response.").append(type).append(stage).append("\ndata: ");
    events_.append(R"({"type":"response.)").append(type).append(stage).append(R"(","sequence_number":)");
    return events_ += std::to_string(next_number_++);
  }

  void write(std::string_view type, const Json& members, std::string_view place = {}) {
    if (streams_) open_event(type).append(place).append(",").append(spelled(members), 1).append("\n\n");
  }

  void take(Event& event) {
    std::ranges::move(event.logprobs, std::back_inserter(held_logprobs_));
    for (const llm::AnswerDelta& delta : event.deltas) {
      if (delta.kind == Kind::ToolCall) {
        open_item({.kind = Kind::Arguments, .id = new_id("fc_"), .call_id = delta.call_id, .function = delta.text});
        continue;
      }
      const char* const prefix = delta.kind == Kind::Content ? "msg_" : "rs_";
      extend(item_ && item_->kind == delta.kind ? *item_ : open_item({delta.kind, new_id(prefix)}), delta.text);
    }
    if (!event.deltas.empty()) held_logprobs_.clear();
    if (!event.finish) return;
    if (!item_) open_item({Kind::Content, new_id("msg_")});
    if (event.finish == Finish::Length) response_["incomplete_details"]["reason"] = "max_output_tokens";
    end(event.finish == Finish::Length ? "incomplete" : "completed");
  }

  Item& open_item(Item item) {
    close_item("completed");
    const std::size_t index = response_["output"].size();
    const bool has_part = item.kind != Kind::Arguments;
    item.place =
        text(R"(,"item_id":")", item.id, R"(","output_index":)", index, has_part ? R"(,"content_index":0)" : "");
    write("output_item.added", {{"output_index", index}, {"item", item.whole("in_progress")}});
    if (has_part) write("content_part.added", {{"part", item.part()}}, item.place);
    return item_.emplace(std::move(item));
  }

  void extend(Item& item, const std::string& piece) {
    item.text += piece;
    std::string logprobs = "[]";
    if (item.kind == Kind::Content && !held_logprobs_.empty()) {
      const Json added = chat_logprobs(model_.tokenizer(), std::exchange(held_logprobs_, {}));
      item.logprobs.insert(item.logprobs.end(), added.begin(), added.end());
      logprobs = spelled(added);
    }
    if (!streams_) return;
    append_json_string(open_event(item.event_name(), ".delta").append(item.place).append(R"(,"delta":)"), piece);
    if (item.kind == Kind::Content) events_.append(R"(,"logprobs":)").append(logprobs);
    events_ += "}\n\n";
  }

  void close_item(std::string_view status) {
    if (!item_) return;
    const Item& item = *item_;
    const bool has_part = item.kind != Kind::Arguments;
    Json done = has_part ? Json{{"text", item.text}} : Json{{"name", item.function}, {"arguments", item.text}};
    if (item.kind == Kind::Content) done["logprobs"] = item.logprobs;
    write(text(item.event_name(), ".done"), done, item.place);
    if (has_part) write("content_part.done", {{"part", item.part()}}, item.place);
    Json& output = response_["output"];
    output.push_back(item.whole(status));
    write("output_item.done", {{"output_index", output.size() - 1}, {"item", output.back()}});
    item_.reset();
  }

  void end(std::string_view status) {
    close_item(status == "completed" ? status : "incomplete");
    response_["status"] = status;
    response_["usage"] = json_of(generation_.usage());
    write(status, {{"response", response_}});
  }

  const llm::Model& model_;
  const bool streams_;
  Json response_;
  std::optional<Item> item_;
  std::vector<llm::TokenLogprob> held_logprobs_;  // Of the tokens whose text has not come yet.
  std::string events_;
  std::int64_t next_number_ = 0;
  Generation generation_;
};

}  // namespace

Reply respond(Engine& engine, const llm::Model& model, const RequestReader& reader, const Json& request,
              const IsConnected& is_connected) {
  Order order = order_of(reader, request);
  const bool streams = order.streams;
  const auto response = std::make_shared<Response>(engine, model, request, std::move(order));
  if (!streams) return response->whole(is_connected);
  return event_stream([response](const Send& send, const IsConnected& is_there) { response->stream(send, is_there); });
}

}  // namespace frit::serve
