#pragma once

#include "frit/serve.hpp"
#include "serve/access.hpp"
#include "serve/engine.hpp"
#include "serve/http.hpp"
#include "serve/requests.hpp"

namespace frit::serve {

// The routes.
class Api final : public Service {
 public:
  Api(llm::Model model, Engine& engine, const ServerOptions& options);

  std::optional<Reply> screen(const Head& head) override;
  Reply answer(const Head& head, std::string_view body, const IsConnected& is_connected) override;
  Reply refuse(int status, const std::string& reason) override;
  Headers common_headers(const Head& head) override;
  void count_response(int status) override { engine_.count_response(status); }

 private:
  [[nodiscard]] Reply describe(const std::string& path) const;

  const llm::Model model_;
  Engine& engine_;
  const std::string name_;
  const std::string api_key_;
  const Access access_;
  const std::int64_t started_;
  const RequestReader requests_;
};

}  // namespace frit::serve
