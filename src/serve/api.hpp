#pragma once

#include "frit/serve.hpp"
#include "serve/access.hpp"
#include "serve/engine.hpp"
#include "serve/http.hpp"
#include "serve/requests.hpp"
#include "serve/worker.hpp"

namespace frit::serve {

// The routes.
class Api final : public Service {
 public:
  Api(const Models& models, Admission& admission, const ServerOptions& options);

  std::optional<Reply> screen(const Head& head) override;
  [[nodiscard]] BodyRules body_rules(const std::string& path) const override;
  Reply answer(const Head& head, const Body& body, const IsConnected& is_connected) override;
  Reply refuse(int status, const std::string& reason) override;
  Headers common_headers(const Head& head) override;
  void count_response(int status) override;

 private:
  struct Language {
    Language(llm::Model given, std::string given_name, Admission& admission, const ServerOptions& options);

    const llm::Model model;
    const std::string name;
    Engine engine;
    const RequestReader requests;
  };

  // A model that takes one request at a time.
  template <class Model>
  struct Pipeline {
    const Model model;
    const std::string name;
    Worker worker;
  };

  void require_model_for(const std::string& path) const;
  [[nodiscard]] Reply describe(const std::string& path) const;
  [[nodiscard]] Reply describe_models(const std::string& path) const;
  Reply generate(const std::string& path, const nlohmann::ordered_json& request, const IsConnected& is_connected);

  const ServerOptions options_;
  const Access access_;
  const std::int64_t started_;
  Admission& admission_;
  // Each is null if there is no such model.
  std::unique_ptr<Language> language_;
  std::unique_ptr<Pipeline<models::Embedder>> embedder_;
  std::unique_ptr<Pipeline<models::Transcriber>> transcriber_;
  mutable std::mutex responses_mutex_;
  std::map<int, std::int64_t> responses_;  // By status.
};

}  // namespace frit::serve
