#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <stdexcept>
#include <string>
#include <string_view>

namespace frit::hub {

// The server was not reached, or the connection broke.
struct ConnectionError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The server answered that it is in trouble, or too busy.
struct ServerTrouble : ConnectionError {
  ServerTrouble(const std::string& reason, std::chrono::seconds wait) : ConnectionError(reason), retry_after(wait) {}
  std::chrono::seconds retry_after;
};

struct Response {
  long status = 0;
  std::chrono::seconds retry_after{0};
  std::map<std::string, std::string, std::less<>> headers;  // By names in lower case.

  [[nodiscard]] std::string header(std::string_view name) const;
  [[nodiscard]] bool is_success() const { return status / 100 == 2; }
};

// Makes requests, and follows redirects itself, so that the token goes only to the endpoint's scheme, host and port.
class Client {
 public:
  using Sink = std::function<void(const Response& response, std::string_view bytes)>;

  Client(const std::string& endpoint, std::string token);

  // The answer to HEAD. It does not follow a redirect that describes the file, as the Hub's to its storage do.
  [[nodiscard]] Response describe(const std::string& url) const;
  // Asks for the bytes from `offset` on, and gives `sink` those of a successful answer. `pulse` is called at least once
  // a second. What either throws ends the transfer.
  [[nodiscard]] Response fetch(const std::string& url, std::int64_t offset, const Sink& sink,
                               const std::function<void()>& pulse) const;

 private:
  struct Transfer;

  [[nodiscard]] Response follow(std::string url, const Transfer& request) const;
  void perform(const std::string& url, bool with_token, Transfer& transfer) const;

  std::string origin_;
  std::string token_;
};

// Percent-encodes all but letters, digits, "-._~" and the characters in `kept`.
std::string url_encoded(std::string_view part, std::string_view kept = {});

}  // namespace frit::hub
