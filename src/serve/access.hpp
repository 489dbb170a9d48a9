#pragma once

#include <string>
#include <vector>

#include "frit/serve.hpp"
#include "serve/http.hpp"

namespace frit::serve {

// Keeps other people's web pages from using the server through a visitor's browser. Such a page shows in `Origin`, or,
// if its own name has been pointed at the loopback, in `Host`.
class Access {
 public:
  explicit Access(const ServerOptions& options);

  // Raises a `Refusal` for a foreign host or origin.
  void check(const Head& head) const;
  [[nodiscard]] bool allows_origin(const std::string& origin) const;

 private:
  [[nodiscard]] bool is_own(const std::string& host) const;

  std::string address_;
  std::vector<std::string> hosts_;
  std::vector<std::string> origins_;
};

}  // namespace frit::serve
