#include "serve/access.hpp"

#include <algorithm>

#include "core/control_characters.hpp"
#include "core/lower_case.hpp"
#include "core/text.hpp"
#include "serve/refusal.hpp"

namespace frit::serve {
namespace {

// Without the port, and without the brackets of an IPv6 address.
std::string name_in(const std::string& host) {
  if (host.starts_with('[')) return lower_case(host.substr(1, host.find(']') - 1));
  return lower_case(std::ranges::count(host, ':') == 1 ? host.substr(0, host.find(':')) : host);
}

bool is_loopback(const std::string& name) {
  return name == "localhost" || name == "::1" ||
         (name.starts_with("127.") && name.find_first_not_of("0123456789.") == std::string::npos);
}

bool lists(const std::vector<std::string>& names, const std::string& name) {
  return std::ranges::any_of(names, [&](const std::string& each) { return each == name || each == "*"; });
}

}  // namespace

Access::Access(const ServerOptions& options) : address_(name_in(options.host)) {
  for (const std::string& host : options.allowed_hosts) {
    if (host.empty() || host.find('/') != std::string::npos)
      fail<ValueError>("serve: '", without_controls(host), "' is not the name of a host, such as 'llm.example.org'");
    hosts_.push_back(name_in(host));
  }
  for (std::string origin : options.allowed_origins) {
    if (origin.ends_with('/')) origin.pop_back();
    if (origin != "*" && origin != "null" &&
        (origin.find("://") == std::string::npos || std::ranges::count(origin, '/') != 2))
      fail<ValueError>("serve: '", without_controls(origin), "' is not an origin, such as 'https://example.org'");
    origins_.push_back(lower_case(origin));
  }
}

bool Access::is_own(const std::string& host) const {
  const std::string name = name_in(host);
  return name == address_ || is_loopback(name) || lists(hosts_, name);
}

bool Access::allows_origin(const std::string& origin) const {
  return !origin.empty() && lists(origins_, lower_case(origin));
}

void Access::check(const Head& head) const {
  const bool listens_everywhere = address_ == "0.0.0.0" || address_ == "::";
  const bool checks_host = !hosts_.empty() || (!listens_everywhere && is_loopback(head.local_address));
  if (checks_host && !head.host.empty() && !is_own(head.host))
    throw Refusal(403, text("the Host '", head.host.substr(0, 100), "' is not this server's; --allow-host allows it"));
  const bool is_same_origin =
      is_own(head.host) && (head.origin == "http://" + head.host || head.origin == "https://" + head.host);
  if (!head.origin.empty() && !is_same_origin && !allows_origin(head.origin))
    throw Refusal(403, text("pages of the Origin '", head.origin.substr(0, 100),
                            "' may not use this server; --allow-origin allows them"));
}

}  // namespace frit::serve
