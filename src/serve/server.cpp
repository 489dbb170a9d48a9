#include <algorithm>
#include <mutex>

#include "core/text.hpp"
#include "frit/serve.hpp"
#include "serve/api.hpp"

namespace frit::serve {
namespace {

// For idle connections, and for telling the clients past the queue that it is full.
constexpr std::int64_t spare_connections = 512;
constexpr std::chrono::milliseconds time_for_last_replies{500};

ServerOptions checked(ServerOptions options) {
  const auto require = [](const char* name, std::int64_t value, std::int64_t low, std::int64_t high) {
    if (value < low || value > high)
      fail<ValueError>("serve: ", name, " must be from ", low, " to ", high, ", not ", value);
  };
  require("port", options.port, 0, 65535);
  require("max_queue", options.max_queue, 0, 1 << 16);
  require("max_body_bytes", options.max_body_bytes, 1, 1 << 30);
  require("max_audio_bytes", options.max_audio_bytes, 1, 1 << 30);
  require("drain_timeout, in milliseconds,", options.drain_timeout.count(), 0, 86'400'000);
  if (options.host.empty()) fail<ValueError>("serve: the host is empty; name an address, such as 127.0.0.1");
  if (!std::ranges::all_of(options.api_key, [](char letter) { return letter > ' ' && letter <= '~'; }))
    fail<ValueError>("serve: the API key must be ASCII without spaces, or no client could send it");
  return options;
}

}  // namespace

class Server::State {
 public:
  State(const Models& models, const ServerOptions& options)
      : options_(options),
        api_(models, admission_, options),
        listener_(api_, options.host, options.port,
                  options.scheduling.max_batch + options.max_queue + spare_connections,
                  std::max(options.max_body_bytes, options.max_audio_bytes)) {}

  [[nodiscard]] int port() const { return listener_.port(); }
  [[nodiscard]] const std::string& host() const { return options_.host; }

  // It listens while it drains, so that health checks and new clients are told why they get nothing.
  void stop() {
    std::call_once(stopped_, [&] {
      const auto deadline = std::chrono::steady_clock::now() + options_.drain_timeout;
      admission_.drain(options_.drain_timeout);
      listener_.close(std::max(deadline, std::chrono::steady_clock::now() + time_for_last_replies));
    });
  }

 private:
  const ServerOptions options_;
  Admission admission_;
  Api api_;
  Listener listener_;
  std::once_flag stopped_;
};

Server::Server(const llm::Model& model, const ServerOptions& options) : Server(Models{.language = model}, options) {}

Server::Server(const Models& models, const ServerOptions& options)
    : state_(std::make_unique<State>(models, checked(options))) {}

Server::~Server() { stop(); }

int Server::port() const { return state_->port(); }

std::string Server::url() const {
  const std::string& host = state_->host();
  return text("http://", host.find(':') == std::string::npos ? host : text("[", host, "]"), ":", port());
}

void Server::stop() { state_->stop(); }

}  // namespace frit::serve
