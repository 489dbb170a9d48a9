#include "serve/api.hpp"

#include <nlohmann/json.hpp>
#include <random>

#include "core/lower_case.hpp"
#include "core/text.hpp"
#include "serve/refusal.hpp"
#include "serve/requests.hpp"

namespace frit::serve {
namespace {

using Json = nlohmann::json;
using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds time_between_looks_at_the_client{50};
constexpr int client_left = 499;  // As in nginx. Only the metrics see it.

std::int64_t unix_time() { return std::chrono::system_clock::to_time_t(std::chrono::system_clock::now()); }

// An error may quote bytes of a request that are not UTF-8.
std::string spelled(const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); }

std::string event(const Json& value) { return text("data: ", spelled(value), "\n\n"); }

Refusal refusal_for(const std::exception_ptr& thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Refusal& refusal) {
    return refusal;
  } catch (const ValueError& error) {
    return {400, error.what()};
  } catch (const FileError& error) {  // Text was asked of a model without a tokenizer.
    return {400, error.what()};
  } catch (const OutOfMemory& error) {
    return {503, error.what()};
  } catch (const std::exception& error) {
    return {500, error.what()};
  }
}

Json error_of(const Refusal& refusal) {
  const auto or_null = [](const std::string& word) { return word.empty() ? Json() : Json(word); };
  return {{"error",
           {{"message", refusal.what()},
            {"type", refusal.status >= 500 ? "server_error" : "invalid_request_error"},
            {"param", or_null(refusal.param)},
            {"code", or_null(refusal.code)}}}};
}

Reply reply_for(const Refusal& refusal) {
  Reply reply{refusal.status, spelled(error_of(refusal))};
  if (refusal.status == 401) reply.headers.emplace_back("WWW-Authenticate", "Bearer");
  if (refusal.status == 503) reply.headers.emplace_back("Retry-After", "1");
  return reply;
}

std::optional<Endpoint> endpoint_at(const std::string& path) {
  if (path == "/v1/completions") return Endpoint::Completions;
  if (path == "/v1/chat/completions") return Endpoint::Chat;
  if (path == "/v1/generate") return Endpoint::Generate;
  return std::nullopt;
}

// Its time does not tell how much of the key was right.
bool bears(std::string_view authorization, const std::string& key) {
  constexpr std::string_view scheme = "bearer ";
  if (lower_case(authorization.substr(0, scheme.size())) != scheme) return false;
  const std::string_view given = authorization.substr(scheme.size());
  volatile unsigned difference = given.size() != key.size() ? 1 : 0;
  for (std::size_t i = 0; i < given.size(); ++i)
    difference = difference | static_cast<unsigned char>(given[i] ^ key[i % key.size()]);
  return difference == 0;
}

// One request, from its place in the queue to its last byte.
class Generation {
 public:
  Generation(Engine& engine, Endpoint endpoint, Order order, std::uint64_t id, const std::string& model)
      : endpoint_(endpoint),
        order_(std::move(order)),
        ids_(endpoint == Endpoint::Generate ? order_.sequences.front().prompt : llm::Tokens()),
        unfinished_(std::ssize(order_.sequences)),
        ticket_(engine, std::move(order_.sequences), order_.streams),
        envelope_{{"id", text(is_chat() ? "chatcmpl-" : "cmpl-", id)},
                  {"object", !is_chat()       ? "text_completion"
                             : order_.streams ? "chat.completion.chunk"
                                              : "chat.completion"},
                  {"created", unix_time()},
                  {"model", model}} {}

  [[nodiscard]] bool streams() const { return order_.streams; }

  Json whole(const IsConnected& is_connected, Clock::time_point start) {
    std::vector<llm::Update> sums(order_.echoes.size());
    while (unfinished_ > 0) {
      for (const llm::Update& update : next_updates()) {
        if (update.error) std::rethrow_exception(update.error);
        if (update.token) ids_.push_back(*update.token);
        sums[update.request].text += update.text;
        sums[update.request].finish_reason = update.finish_reason;
      }
      if (unfinished_ > 0 && !is_connected()) throw Refusal(client_left, "the client closed the connection");
    }
    if (endpoint_ == Endpoint::Generate) {
      const std::chrono::duration<double, std::milli> latency = Clock::now() - start;
      return {{"generated_ids", ids_}, {"latency_ms", latency.count()}};
    }
    Json reply = envelope_;
    for (std::int64_t index = 0; index < std::ssize(sums); ++index)
      reply["choices"].push_back(
          choice(index, order_.echoes[index] + sums[index].text, sums[index].finish_reason, true));
    reply["usage"] = usage();
    return reply;
  }

  void stream(const Send& send, const IsConnected& is_connected) {
    std::string events;
    for (std::int64_t index = 0; index < std::ssize(order_.echoes); ++index) {
      if (is_chat() || !order_.echoes[index].empty()) events += chunk(choice(index, order_.echoes[index], {}, true));
    }
    while (unfinished_ > 0) {
      if (!send(std::exchange(events, {})) || !is_connected()) return;
      for (const llm::Update& update : next_updates()) {
        if (update.error) {
          send(events + event(error_of(refusal_for(update.error))));
          return;
        }
        if (!update.text.empty()) events += chunk(choice(update.request, update.text, {}, false));
        if (update.finish_reason) events += chunk(choice(update.request, "", update.finish_reason, false));
      }
    }
    if (order_.streams_usage) {
      Json last = envelope_;
      last["choices"] = Json::array();
      last["usage"] = usage();
      events += event(last);
    }
    send(events + "data: [DONE]\n\n");
  }

 private:
  [[nodiscard]] bool is_chat() const { return endpoint_ == Endpoint::Chat; }

  std::vector<llm::Update> next_updates() {
    std::vector<llm::Update> updates = ticket_.wait(time_between_looks_at_the_client);
    for (const llm::Update& update : updates) {
      if (update.token) ++generated_;
      if (update.finish_reason) --unfinished_;
    }
    return updates;
  }

  [[nodiscard]] Json choice(std::int64_t index, const std::string& content, std::optional<llm::FinishReason> reason,
                            bool is_first) const {
    Json choice{{"index", index}, {"logprobs", nullptr}, {"finish_reason", nullptr}};
    if (reason) choice["finish_reason"] = reason == llm::FinishReason::Stop ? "stop" : "length";
    if (!is_chat()) {
      choice["text"] = content;
      return choice;
    }
    Json& message = choice[streams() ? "delta" : "message"] = Json::object();
    if (is_first) message["role"] = "assistant";
    if (is_first || !content.empty()) message["content"] = content;
    return choice;
  }

  [[nodiscard]] std::string chunk(Json choice) const {
    Json chunk = envelope_;
    chunk["choices"].push_back(std::move(choice));
    if (order_.streams_usage) chunk["usage"] = nullptr;
    return event(chunk);
  }

  [[nodiscard]] Json usage() const {
    return {{"prompt_tokens", order_.prompt_tokens},
            {"completion_tokens", generated_},
            {"total_tokens", order_.prompt_tokens + generated_}};
  }

  Endpoint endpoint_;
  Order order_;  // The ticket takes its sequences.
  llm::Tokens ids_;
  std::int64_t unfinished_;
  std::int64_t generated_ = 0;
  Engine::Ticket ticket_;
  Json envelope_;
};

}  // namespace

Api::Api(llm::Model model, Engine& engine, const ServerOptions& options)
    : model_(std::move(model)),
      engine_(engine),
      name_(options.model_name.empty() ? model_.name() : options.model_name),
      api_key_(options.api_key),
      access_(options),
      started_(unix_time()),
      next_id_(std::uint64_t{std::random_device()()} << 30) {}

Reply Api::refuse(int status, const std::string& reason) { return reply_for({status, reason}); }

Headers Api::common_headers(const Head& head) {
  if (!access_.allows_origin(head.origin)) return {};
  return {{"Access-Control-Allow-Origin", head.origin}, {"Vary", "Origin"}};
}

std::optional<Reply> Api::screen(const Head& head) try {
  access_.check(head);
  // Browsers send no key with a preflight.
  if (head.method == "OPTIONS" && access_.allows_origin(head.origin))
    return Reply{.status = 204,
                 .headers = {{"Access-Control-Allow-Methods", "GET, POST"},
                             {"Access-Control-Allow-Headers",
                              head.requested_headers.empty() ? "Authorization, Content-Type" : head.requested_headers},
                             {"Access-Control-Max-Age", "600"}}};
  const std::string& path = head.path;
  if (!api_key_.empty() && path != "/health" && !bears(head.authorization, api_key_))
    throw Refusal(401, "the API key is missing or wrong; send 'Authorization: Bearer KEY'", "", "invalid_api_key");
  const bool generates = endpoint_at(path).has_value();
  if (!generates && path != "/health" && path != "/metrics" && path != "/v1/models" && !path.starts_with("/v1/models/"))
    throw Refusal(404, text("there is nothing at ", path.substr(0, 100)));
  if (generates && head.method == "POST") return std::nullopt;
  if (!generates && (head.method == "GET" || head.method == "HEAD")) return describe(path);
  Reply reply = refuse(405, text(path.substr(0, 100), " takes only ", generates ? "POST" : "GET"));
  reply.headers.emplace_back("Allow", generates ? "POST" : "GET, HEAD");
  return reply;
} catch (const Refusal& refusal) {
  return reply_for(refusal);
}

Reply Api::describe(const std::string& path) const {
  if (path == "/metrics") return {200, exposition(engine_.metrics()), "text/plain; version=0.0.4; charset=utf-8"};
  if (path == "/health") {
    engine_.check_health();
    return {200, R"({"status":"ok"})"};
  }
  const Json model{{"id", name_},
                   {"object", "model"},
                   {"created", started_},
                   {"owned_by", "frit"},
                   {"max_model_len", engine_.context_length()}};
  if (path == "/v1/models") return {200, spelled({{"object", "list"}, {"data", Json::array({model})}})};
  if (path != "/v1/models/" + name_)
    throw Refusal(404, text("the only model here is ", name_), "model", "model_not_found");
  return {200, spelled(model)};
}

Reply Api::answer(const Head& head, std::string_view body, const IsConnected& is_connected) try {
  const Clock::time_point start = Clock::now();
  const Endpoint endpoint = endpoint_at(head.path).value_or(Endpoint::Completions);
  const auto generation = std::make_shared<Generation>(
      engine_, endpoint, read_order(endpoint, body, model_, engine_.context_length()), next_id_++, name_);
  if (!generation->streams()) return {200, spelled(generation->whole(is_connected, start))};
  return {
      .content_type = "text/event-stream",
      .headers = {{"Cache-Control", "no-cache"}},
      .stream = [generation](const Send& send, const IsConnected& is_there) { generation->stream(send, is_there); }};
} catch (const std::exception&) {
  return reply_for(refusal_for(std::current_exception()));
}

}  // namespace frit::serve
