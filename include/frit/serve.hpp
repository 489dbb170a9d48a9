#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "frit/llm/model.hpp"
#include "frit/models/speech.hpp"
#include "frit/models/text.hpp"

#if !defined(_WIN32)
#define FRIT_SERVE_API FRIT_API
#elif defined(FRIT_BUILDING_SERVE)
#define FRIT_SERVE_API __declspec(dllexport)
#else
#define FRIT_SERVE_API __declspec(dllimport)
#endif

// An HTTP server with OpenAI's API. This is a component of its own: link the CMake target `frit::serve`.
namespace frit::serve {

/// At least one is needed. The first that is given is the main one, which `model_name` names.
struct Models {
  std::optional<llm::Model> language = {};
  std::optional<models::Embedder> embedder = {};        ///< For /v1/embeddings.
  std::optional<models::Transcriber> transcriber = {};  ///< For /v1/audio.
};

struct ServerOptions {
  std::string host = "127.0.0.1";
  int port = 8000;              ///< 0 takes a free one.
  std::string api_key = {};     ///< If it is given, all but `/health` needs it as a bearer token.
  std::string model_name = {};  ///< What clients are told; by default the name that the model was loaded by.
  llm::SchedulerOptions scheduling = {};
  std::int64_t max_queue = 256;  ///< Requests that may wait for a place in the batch.
  std::int64_t max_body_bytes = 2 << 20;
  std::chrono::milliseconds drain_timeout = std::chrono::seconds(30);
  /// Names that clients may give as `Host` besides the loopback's own, as they do behind a reverse proxy. A server on
  /// another address takes any name if this is empty.
  std::vector<std::string> allowed_hosts = {};
  /// The origins, such as "https://example.org", whose web pages may use the server. "*" allows all.
  std::vector<std::string> allowed_origins = {};
  std::int64_t max_audio_bytes = 25 << 20;  ///< The limit of a body that holds a recording.
};

/// Serves a model on threads of its own. From its start on, the process ignores SIGPIPE.
class FRIT_SERVE_API Server {
 public:
  /// Listens by the time that it returns.
  explicit Server(const llm::Model& model, const ServerOptions& options = {});
  explicit Server(const Models& models, const ServerOptions& options = {});
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server();

  [[nodiscard]] int port() const;
  /// Such as "http://127.0.0.1:8000".
  [[nodiscard]] std::string url() const;
  /// Refuses new requests, gives the others `drain_timeout` to finish, and closes. The destructor does so too.
  void stop();

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace frit::serve
