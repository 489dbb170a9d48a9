#include "serve/api.hpp"

#include "core/lower_case.hpp"
#include "serve/completions.hpp"
#include "serve/replies.hpp"

namespace frit::serve {
namespace {

bool is_post_route(const std::string& path) {
  return path == "/v1/completions" || path == "/v1/chat/completions" || path == "/v1/generate";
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

}  // namespace

Api::Api(llm::Model model, Engine& engine, const ServerOptions& options)
    : model_(std::move(model)),
      engine_(engine),
      name_(options.model_name.empty() ? model_.name() : options.model_name),
      api_key_(options.api_key),
      access_(options),
      started_(unix_time()),
      requests_(model_, name_, engine.context_length()) {}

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
  const bool generates = is_post_route(path);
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
  std::vector<std::string> names = model_.adapter_names();
  names.insert(names.begin(), name_);
  Json models = Json::array();
  std::string listed;
  for (const std::string& name : names) {
    Json model{{"id", name},
               {"object", "model"},
               {"created", started_},
               {"owned_by", "frit"},
               {"max_model_len", engine_.context_length()}};
    if (name != name_) model["parent"] = name_;
    if (path == "/v1/models/" + name) return {200, spelled(model)};
    models.push_back(std::move(model));
    append_item(listed, name);
  }
  if (path == "/v1/models") return {200, spelled({{"object", "list"}, {"data", std::move(models)}})};
  throw Refusal(404, text(names.size() == 1 ? "the only model here is " : "the models here are ", listed), "model",
                "model_not_found");
}

Reply Api::answer(const Head& head, std::string_view body, const IsConnected& is_connected) try {
  const Json request = parse_body(body);
  if (head.path == "/v1/generate") return generate_ids(engine_, requests_.generate(request), is_connected);
  if (head.path == "/v1/completions")
    return complete_text(engine_, model_, requests_.completion(request), is_connected);
  return complete_chat(engine_, model_, requests_.chat(request), is_connected);
} catch (const std::exception&) {
  return reply_for(refusal_for(std::current_exception()));
}

}  // namespace frit::serve
