#include "hub/http.hpp"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <exception>
#include <filesystem>
#include <memory>

#include "core/control_characters.hpp"
#include "core/lower_case.hpp"
#include "core/text.hpp"
#include "hub/environment.hpp"

namespace frit::hub {
namespace {

constexpr int most_redirects = 10;
constexpr double usual_timeout_seconds = 10;
constexpr double longest_timeout_seconds = 3600;

template <auto release>
struct Releaser {
  template <class T>
  void operator()(T* object) const {
    release(object);
  }
};

using Url = std::unique_ptr<CURLU, Releaser<curl_url_cleanup>>;

std::string part_of(const Url& url, CURLUPart which, unsigned flags = 0) {
  char* letters = nullptr;
  curl_url_get(url.get(), which, &letters, flags);
  const std::unique_ptr<char, Releaser<curl_free>> owned(letters);
  return letters != nullptr ? letters : "";
}

// "https://host:443", or an empty string unless it is an HTTP or HTTPS address.
std::string origin_of(const std::string& address) {
  const Url url(curl_url());
  if (curl_url_set(url.get(), CURLUPART_URL, address.c_str(), 0) != CURLUE_OK) return {};
  const std::string scheme = part_of(url, CURLUPART_SCHEME);
  if (scheme != "http" && scheme != "https") return {};
  return text(scheme, "://", lower_case(part_of(url, CURLUPART_HOST)), ":",
              part_of(url, CURLUPART_PORT, CURLU_DEFAULT_PORT));
}

// Where a redirect from `base` leads, or an empty string.
std::string resolved(const std::string& base, const std::string& location) {
  const Url url(curl_url());
  for (const std::string* address : {&base, &location}) {
    if (curl_url_set(url.get(), CURLUPART_URL, address->c_str(), 0) != CURLUE_OK) return {};
  }
  return part_of(url, CURLUPART_URL);
}

long timeout_seconds(const char* name) {
  const double seconds = std::strtod(variable({name}).c_str(), nullptr);
  return static_cast<long>(seconds > 0 ? std::clamp(seconds, 1.0, longest_timeout_seconds) : usual_timeout_seconds);
}

// A libcurl that came in frit's archive or wheel names a file on the machine that built it.
std::string replacement_certificates(CURL* handle) {
  const char* built_in = nullptr;
  curl_easy_getinfo(handle, CURLINFO_CAINFO, &built_in);
  std::error_code ignored;
  if (built_in == nullptr || std::filesystem::exists(built_in, ignored)) return {};
  for (const char* file : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
    if (std::filesystem::exists(file, ignored)) return file;
  }
  return {};
}

// libcurl reads the proxy variables itself, but leaves these to the program.
void choose_certificates(CURL* handle) {
  std::string bundle = variable({"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"});
  if (bundle.empty()) bundle = replacement_certificates(handle);
  const std::string folder = variable({"SSL_CERT_DIR"});
  if (!folder.empty()) {
    curl_easy_setopt(handle, CURLOPT_CAPATH, folder.c_str());
    curl_easy_setopt(handle, CURLOPT_PROXY_CAPATH, folder.c_str());
  }
  if (bundle.empty()) return;
  std::error_code ignored;
  const bool is_folder = std::filesystem::is_directory(bundle, ignored);
  curl_easy_setopt(handle, is_folder ? CURLOPT_CAPATH : CURLOPT_CAINFO, bundle.c_str());
  curl_easy_setopt(handle, is_folder ? CURLOPT_PROXY_CAPATH : CURLOPT_PROXY_CAINFO, bundle.c_str());
}

}  // namespace

struct Client::Transfer {
  const Sink* sink = nullptr;  // Null for HEAD.
  const std::function<void()>* pulse = nullptr;
  std::int64_t offset = 0;

  CURL* handle = nullptr;
  Response response = {};
  std::exception_ptr thrown = {};

  // No exception may pass through libcurl.
  template <class Work>
  bool guarded(const Work& work) noexcept {
    try {
      work();
    } catch (...) {
      thrown = std::current_exception();
    }
    return !thrown;
  }

  static std::size_t on_header(char* letters, std::size_t, std::size_t size, void* context) {
    auto& self = *static_cast<Transfer*>(context);
    const bool done = self.guarded([&] {
      const std::string_view line(letters, size);
      if (line.starts_with("HTTP/")) self.response = {};
      curl_easy_getinfo(self.handle, CURLINFO_RESPONSE_CODE, &self.response.status);
      const std::size_t colon = line.find(':');
      const std::size_t first = line.find_first_not_of(" \t\r\n", colon + 1);
      if (colon == std::string_view::npos || first == std::string_view::npos) return;
      self.response.headers[lower_case(line.substr(0, colon))] =
          line.substr(first, line.find_last_not_of(" \t\r\n") + 1 - first);
    });
    return done ? size : 0;
  }

  static std::size_t on_body(char* bytes, std::size_t, std::size_t size, void* context) {
    auto& self = *static_cast<Transfer*>(context);
    if (!self.response.is_success() || self.sink == nullptr) return 0;  // The headers have said it all.
    return self.guarded([&] { (*self.sink)(self.response, {bytes, size}); }) ? size : 0;
  }

  static int on_pulse(void* context, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
    auto& self = *static_cast<Transfer*>(context);
    return self.pulse == nullptr || self.thrown || self.guarded(*self.pulse) ? 0 : 1;
  }
};

std::string Response::header(std::string_view name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

Client::Client(const std::string& endpoint, std::string token)
    : origin_(origin_of(endpoint)), token_(std::move(token)) {
  [[maybe_unused]] static const CURLcode once = curl_global_init(CURL_GLOBAL_DEFAULT);
  if (origin_.empty())
    fail<ValueError>("download: the endpoint '", without_controls(endpoint), "' is not an http or https address");
  if (std::ranges::any_of(token_, [](char letter) { return letter <= ' ' || letter > '~'; }))
    fail<ValueError>("download: the token has spaces or other characters that no token has");
}

void Client::perform(const std::string& url, bool with_token, Transfer& transfer) const {
  const std::unique_ptr<CURL, Releaser<curl_easy_cleanup>> owner(curl_easy_init());
  CURL* const handle = transfer.handle = owner.get();
  if (handle == nullptr) throw ConnectionError("libcurl could not start");
  // Sizes and ranges must be those of the file, not of a compressed form.
  const std::unique_ptr<curl_slist, Releaser<curl_slist_free_all>> headers(
      curl_slist_append(nullptr, "Accept-Encoding: identity"));
  if (with_token) curl_slist_append(headers.get(), text("Authorization: Bearer ", token_).c_str());
  const long timeout = timeout_seconds(transfer.sink == nullptr ? "HF_HUB_ETAG_TIMEOUT" : "HF_HUB_DOWNLOAD_TIMEOUT");
  std::array<char, CURL_ERROR_SIZE> reason{};
  curl_easy_setopt(handle, CURLOPT_URL, url.c_str());
  curl_easy_setopt(handle, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(handle, CURLOPT_USERAGENT, "frit/" FRIT_VERSION);
  curl_easy_setopt(handle, CURLOPT_NOBODY, long{transfer.sink == nullptr});
  if (transfer.offset > 0) curl_easy_setopt(handle, CURLOPT_RANGE, text(transfer.offset, "-").c_str());
  curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, timeout);
  curl_easy_setopt(handle, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(handle, CURLOPT_LOW_SPEED_TIME, timeout);
  curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, reason.data());
  curl_easy_setopt(handle, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
  curl_easy_setopt(handle, CURLOPT_HEADERFUNCTION, Transfer::on_header);
  curl_easy_setopt(handle, CURLOPT_HEADERDATA, &transfer);
  curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, Transfer::on_body);
  curl_easy_setopt(handle, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(handle, CURLOPT_XFERINFOFUNCTION, Transfer::on_pulse);
  curl_easy_setopt(handle, CURLOPT_XFERINFODATA, &transfer);
  curl_easy_setopt(handle, CURLOPT_NOPROGRESS, 0L);
  choose_certificates(handle);

  const CURLcode result = curl_easy_perform(handle);
  curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, nullptr);
  if (transfer.thrown) std::rethrow_exception(transfer.thrown);
  curl_off_t seconds = 0;
  curl_easy_getinfo(handle, CURLINFO_RETRY_AFTER, &seconds);
  transfer.response.retry_after = std::chrono::seconds(seconds);
  const bool body_was_dropped = result == CURLE_WRITE_ERROR && !transfer.response.is_success();
  if (result != CURLE_OK && !body_was_dropped)
    throw ConnectionError(without_controls(reason[0] != '\0' ? reason.data() : curl_easy_strerror(result)));
}

Response Client::follow(std::string url, const Transfer& request) const {
  std::string commit;  // Only the Hub's own answer has it.
  for (int redirects = 0; redirects <= most_redirects; ++redirects) {
    const std::string origin = origin_of(url);
    if (origin.empty() || (origin_.starts_with("https") && !origin.starts_with("https")))
      throw ConnectionError(text("a redirect leads away from ", origin_.starts_with("https") ? "https" : "http"));
    Transfer transfer = request;
    perform(url, !token_.empty() && origin == origin_, transfer);
    Response& response = transfer.response;
    commit = response.headers.try_emplace("x-repo-commit", commit).first->second;
    const std::string location = response.header("location");
    const bool describes = request.sink == nullptr && response.headers.contains("x-linked-etag");
    if (response.status / 100 != 3 || location.empty() || describes) return response;
    url = resolved(url, location);
  }
  throw ConnectionError(text("there are more than ", most_redirects, " redirects"));
}

Response Client::describe(const std::string& url) const { return follow(url, {}); }

Response Client::fetch(const std::string& url, std::int64_t offset, const Sink& sink,
                       const std::function<void()>& pulse) const {
  return follow(url, {.sink = &sink, .pulse = &pulse, .offset = offset});
}

std::string url_encoded(std::string_view part, std::string_view kept) {
  constexpr std::string_view digits = "0123456789ABCDEF";
  std::string encoded;
  for (const char letter : part) {
    const auto code = static_cast<unsigned char>(letter);
    const bool is_plain = (code >= '0' && code <= '9') || ((code | 0x20) >= 'a' && (code | 0x20) <= 'z');
    if (is_plain || std::string_view("-._~").find(letter) != std::string_view::npos ||
        kept.find(letter) != std::string_view::npos) {
      encoded += letter;
    } else {
      encoded += {'%', digits[code >> 4], digits[code & 15]};
    }
  }
  return encoded;
}

}  // namespace frit::hub
