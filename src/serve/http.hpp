#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// All that touches cpp-httplib.
namespace frit::serve {

// Whether the client is still there.
using IsConnected = std::function<bool()>;
// Sends some bytes of a streamed body. False if the client has left, or has stopped reading.
using Send = std::function<bool(std::string_view)>;

struct Head {
  std::string method;
  std::string path;
  std::string authorization;
  std::string host;
  std::string origin;
  std::string requested_headers;  // Of a preflight.
  std::string local_address;
};

using Headers = std::vector<std::pair<std::string, std::string>>;

struct FormField {
  std::string name;
  std::string content;
};

struct Body {
  std::string bytes;
  std::vector<FormField> form;  // In their place, for multipart/form-data.
};

struct BodyRules {
  std::int64_t max_bytes;
  bool is_form;
};

struct Reply {
  int status = 200;
  std::string body = {};
  std::string content_type = "application/json";
  Headers headers = {};
  std::function<void(const Send&, const IsConnected&)> stream = {};  // Takes the place of `body`.
};

// Its members run on many threads at once.
class Service {
 public:
  // The reply, if the head alone settles it. Only a POST may be left open.
  virtual std::optional<Reply> screen(const Head& head) = 0;
  [[nodiscard]] virtual BodyRules body_rules(const std::string& path) const = 0;
  virtual Reply answer(const Head& head, const Body& body, const IsConnected& is_connected) = 0;
  virtual Reply refuse(int status, const std::string& reason) = 0;
  // What every reply to this request carries.
  virtual Headers common_headers(const Head& head) = 0;
  virtual void count_response(int status) = 0;

 protected:
  ~Service() = default;
};

std::string base64(const std::string& bytes);

// Gives each connection a thread. Those beyond `max_connections` wait for one.
class Listener {
 public:
  // No path's rules allow more than `max_body_bytes`.
  Listener(Service& service, const std::string& host, int port, std::int64_t max_connections,
           std::int64_t max_body_bytes);
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  ~Listener();

  // Stops listening, waits for the connections that are under way, and cuts those that outlast the deadline.
  void close(std::chrono::steady_clock::time_point deadline);
  [[nodiscard]] int port() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace frit::serve
