#include "serve/api.hpp"

#include "core/lower_case.hpp"
#include "serve/completions.hpp"
#include "serve/embeddings.hpp"
#include "serve/replies.hpp"
#include "serve/responses.hpp"
#include "serve/transcriptions.hpp"

namespace frit::serve {
namespace {

bool is_language_route(const std::string& path) {
  return path == "/v1/completions" || path == "/v1/chat/completions" || path == "/v1/responses" ||
         path == "/v1/generate";
}

bool is_embedding_route(const std::string& path) { return path == "/v1/embeddings"; }

bool is_audio_route(const std::string& path) {
  return path == "/v1/audio/transcriptions" || path == "/v1/audio/translations";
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

Api::Language::Language(llm::Model given, std::string given_name, Admission& admission, const ServerOptions& options)
    : model(std::move(given)),
      name(std::move(given_name)),
      engine(model, options.scheduling, options.max_queue, admission),
      requests(model, name, engine.context_length()) {
  if (std::ranges::count(model.adapter_names(), name) > 0)
    fail<ValueError>("serve: an adapter has the model's own name, so no client could choose it");
}

Api::Api(const Models& models, Admission& admission, const ServerOptions& options)
    : options_(options), access_(options), started_(unix_time()), admission_(admission) {
  if (!models.language && !models.embedder && !models.transcriber) fail<ValueError>("serve: there is no model");
  std::string main_name = options.model_name;
  const auto name_of = [&](const auto& model) {
    return main_name.empty() ? model.name() : std::exchange(main_name, {});
  };
  const auto start = [&]<class Model>(const std::optional<Model>& model, std::unique_ptr<Pipeline<Model>>& pipeline) {
    if (model) pipeline.reset(new Pipeline<Model>{*model, name_of(*model), {admission, options.max_queue}});
  };
  if (models.language)
    language_ = std::make_unique<Language>(*models.language, name_of(*models.language), admission, options);
  start(models.embedder, embedder_);
  start(models.transcriber, transcriber_);
}

void Api::count_response(int status) {
  const std::lock_guard lock(responses_mutex_);
  ++responses_[status];
}

BodyRules Api::body_rules(const std::string& path) const {
  return is_audio_route(path) ? BodyRules{options_.max_audio_bytes, true} : BodyRules{options_.max_body_bytes, false};
}

void Api::require_model_for(const std::string& path) const {
  const char* const missing = is_language_route(path) && !language_    ? "language model"
                              : is_embedding_route(path) && !embedder_ ? "embedding model; --embedding-model adds one"
                              : is_audio_route(path) && !transcriber_  ? "speech model; --transcription-model adds one"
                                                                       : nullptr;
  if (missing != nullptr) throw Refusal(404, text("this server has no ", missing), "model", "model_not_found");
}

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
  if (!options_.api_key.empty() && path != "/health" && !bears(head.authorization, options_.api_key))
    throw Refusal(401, "the API key is missing or wrong; send 'Authorization: Bearer KEY'", "", "invalid_api_key");
  const bool generates = is_language_route(path) || is_embedding_route(path) || is_audio_route(path);
  if (!generates && path != "/health" && path != "/metrics" && path != "/v1/models" && !path.starts_with("/v1/models/"))
    throw Refusal(404, text("there is nothing at ", path.substr(0, 100)));
  require_model_for(path);
  if (generates && head.method == "POST") return std::nullopt;
  if (!generates && (head.method == "GET" || head.method == "HEAD")) return describe(path);
  Reply reply = refuse(405, text(path.substr(0, 100), " takes only ", generates ? "POST" : "GET"));
  reply.headers.emplace_back("Allow", generates ? "POST" : "GET, HEAD");
  return reply;
} catch (const Refusal& refusal) {
  return reply_for(refusal);
}

Reply Api::describe(const std::string& path) const {
  if (path == "/health") {
    admission_.check_health();
    return {200, R"({"status":"ok"})"};
  }
  if (path != "/metrics") return describe_models(path);
  Metrics metrics = language_ ? language_->engine.metrics() : Metrics();
  const std::lock_guard lock(responses_mutex_);
  metrics.responses = responses_;
  return {200, exposition(metrics), "text/plain; version=0.0.4; charset=utf-8"};
}

Reply Api::describe_models(const std::string& path) const {
  Json models = Json::array();
  const auto add = [&](const std::string& name) -> Json& {
    return models.emplace_back(Json{{"id", name}, {"object", "model"}, {"created", started_}, {"owned_by", "frit"}});
  };
  if (language_) {
    const std::int64_t length = language_->engine.context_length();
    add(language_->name)["max_model_len"] = length;
    for (const std::string& adapter : language_->model.adapter_names())
      add(adapter).update({{"max_model_len", length}, {"parent", language_->name}});
  }
  if (embedder_) add(embedder_->name)["max_model_len"] = embedder_->model.max_length();
  if (transcriber_) add(transcriber_->name);
  if (path == "/v1/models") return {200, spelled({{"object", "list"}, {"data", std::move(models)}})};
  std::string listed;
  for (const Json& model : models) {
    const std::string name = model["id"];
    if (path == "/v1/models/" + name) return {200, spelled(model)};
    append_item(listed, name);
  }
  throw Refusal(404, text(models.size() == 1 ? "the only model here is " : "the models here are ", listed), "model",
                "model_not_found");
}

Reply Api::answer(const Head& head, const Body& body, const IsConnected& is_connected) try {
  const std::string& path = head.path;
  if (is_audio_route(path))
    return transcribe(transcriber_->model, transcriber_->worker, body.form, path.ends_with("translations"),
                      is_connected);
  const Json request = parse_body(body.bytes);
  if (is_embedding_route(path))
    return embed(embedder_->model, embedder_->name, embedder_->worker, request, is_connected);
  return generate(path, request, is_connected);
} catch (const std::exception&) {
  return reply_for(refusal_for(std::current_exception()));
}

Reply Api::generate(const std::string& path, const Json& request, const IsConnected& is_connected) {
  auto& [model, name, engine, requests] = *language_;
  if (path == "/v1/generate") return generate_ids(engine, requests.generate(request), is_connected);
  if (path == "/v1/completions") return complete_text(engine, model, requests.completion(request), is_connected);
  if (path == "/v1/responses") return respond(engine, model, requests, request, is_connected);
  return complete_chat(engine, model, requests.chat(request), is_connected);
}

}  // namespace frit::serve
