#include <algorithm>
#include <charconv>
#include <fstream>
#include <thread>

#include "core/control_characters.hpp"
#include "core/lower_case.hpp"
#include "core/text.hpp"
#include "frit/hub.hpp"
#include "frit/progress.hpp"
#include "hub/cache.hpp"
#include "hub/environment.hpp"
#include "hub/http.hpp"

namespace frit::hub {
namespace {

namespace fs = std::filesystem;

constexpr int most_failures_in_a_row = 3;
constexpr std::chrono::seconds longest_wait{300};
constexpr std::size_t longest_name = 200;

bool is_on(const char* name) {
  const std::string value = lower_case(variable({name}));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

fs::path user_folder() { return variable({"HOME", "USERPROFILE"}); }

// Files of settings leave "~" for the program to expand.
fs::path folder_in(std::initializer_list<const char*> names) {
  const std::string value = variable(names);
  return value.starts_with("~/") ? user_folder() / value.substr(2) : fs::path(value);
}

fs::path home_folder() {
  if (fs::path home = folder_in({"HF_HOME"}); !home.empty()) return home;
  const fs::path caches = folder_in({"XDG_CACHE_HOME"});
  return (caches.empty() ? user_folder() / ".cache" : caches) / "huggingface";
}

fs::path cache_folder(const DownloadOptions& options) {
  const fs::path chosen =
      options.cache_dir.empty() ? folder_in({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}) : options.cache_dir;
  return chosen.empty() ? home_folder() / "hub" : chosen;
}

std::string token_of(const DownloadOptions& options) {
  if (!options.token && is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN")) return {};
  std::string token = options.token.value_or(variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}));
  if (!options.token && token.empty()) {
    const fs::path file = folder_in({"HF_TOKEN_PATH"});
    std::ifstream(file.empty() ? home_folder() / "token" : file) >> token;
  }
  token.erase(token.find_last_not_of(" \t\r\n") + 1);
  return token.erase(0, token.find_first_not_of(" \t\r\n"));
}

std::string endpoint_of(const DownloadOptions& options) {
  std::string endpoint = options.endpoint.empty() ? variable({"HF_ENDPOINT"}) : options.endpoint;
  while (endpoint.ends_with('/')) endpoint.pop_back();
  return endpoint.empty() ? "https://huggingface.co" : endpoint;
}

// Names become paths in the cache, so they must stay inside it.
bool is_relative_path(const std::string& name) {
  const std::string closed = text("/", name, "/");
  const auto has = [&](std::string_view part) { return closed.find(part) != std::string::npos; };
  return without_controls(name) == name && !has("//") && !has("/./") && !has("/../") && !has("\\") && !has(":");
}

bool is_plain_name(const std::string& name, std::string_view also = {}) {
  return is_relative_path(name) && name.size() <= longest_name && url_encoded(name, also) == name;
}

std::int64_t number_in(std::string_view digits) {
  std::int64_t number = -1;
  std::from_chars(digits.data(), digits.data() + digits.size(), number);
  return std::max<std::int64_t>(number, -1);
}

std::string complaint(const Response& response) {
  const std::string code = response.header("x-error-code");
  std::string reason = text("the server answered ", response.status);
  if (code == "EntryNotFound") return reason + ": the repository has no such file";
  if (code == "RevisionNotFound") return reason + ": the repository has no such revision";
  if (code == "GatedRepo") return reason + ": the repository is gated; accept its terms on its page, and set HF_TOKEN";
  if (response.status == 401 || response.status == 403 || response.status == 404)
    return reason + ": there is no such repository or file, or it needs a valid token in HF_TOKEN";
  return reason;
}

void check_for_trouble(const Response& response) {
  if (response.status >= 500 || response.status == 429) throw ServerTrouble(complaint(response), response.retry_after);
}

struct RemoteFile {
  std::string commit;
  std::string etag;
  std::int64_t size;  // -1 if it is not known.
};

class Download {
 public:
  Download(std::string repo_id, std::string filename, const DownloadOptions& options)
      : repo_id_(std::move(repo_id)), filename_(std::move(filename)), options_(options) {}

  template <class Kind = FileError, class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    fail<Kind>("download: '", filename_, "' of ", repo_id_, ": ", parts...);
  }

  [[nodiscard]] fs::path run() const {
    const RepositoryCache cache(cache_folder(options_), repo_id_);
    const std::optional<fs::path> cached = cache.find(options_.revision, filename_);
    const bool is_offline = options_.local_files_only || is_on("HF_HUB_OFFLINE");
    const bool is_pinned = is_hash(options_.revision, 40);
    if (cached && (is_offline || is_pinned)) return found(*cached);
    if (is_pinned && cache.is_absent(options_.revision, filename_))
      refuse<MissingFile>("the repository has no such file");
    if (is_offline)
      refuse<NotCached>("it is not in the cache, and ",
                        options_.local_files_only ? "local_files_only" : "HF_HUB_OFFLINE", " forbids fetching it");
    const Client client(endpoint_of(options_), token_of(options_));
    RemoteFile remote;
    for (int failures = 1; remote.commit.empty(); ++failures) {
      try {
        remote = describe(client, cache);
      } catch (const ConnectionError& error) {
        if (cached) return found(*cached);
        const bool has_answered = dynamic_cast<const ServerTrouble*>(&error) != nullptr;
        if (!has_answered || failures == most_failures_in_a_row)
          give_up(error, text("it is not in the cache, and the Hub cannot be reached: ", error.what()));
        wait_after(error, failures, 0, -1);
      }
    }
    std::optional<fs::path> path = cache.find(remote.commit, filename_);
    if (!path) {
      const os::FileHandle lock = cache.lock(remote.etag, [&] { report(0, remote.size); });
      const fs::path blob = cache.blob(remote.etag);
      try {
        if (!fs::exists(blob)) fetch(client, remote, blob);
      } catch (const std::system_error&) {
        if (!fs::exists(blob)) throw;  // Else another process has finished first, and cleaned up.
      }
      path = cache.link(remote.commit, filename_, remote.etag);
    }
    fs::path result = found(*path);
    cache.set_ref(options_.revision, remote.commit);
    return result;
  }

 private:
  [[nodiscard]] fs::path found(fs::path path) const {
    if (options_.on_found) options_.on_found(path);
    return path;
  }

  [[noreturn]] void give_up(const ConnectionError& error, const std::string& reason) const {
    if (dynamic_cast<const ServerTrouble*>(&error) != nullptr) refuse<ServerError>(reason);
    refuse(reason);
  }

  void wait_after(const ConnectionError& error, int failures, std::int64_t done, std::int64_t total) const {
    const auto* trouble = dynamic_cast<const ServerTrouble*>(&error);
    const std::chrono::seconds asked = trouble != nullptr ? trouble->retry_after : std::chrono::seconds(0);
    if (asked > longest_wait)
      give_up(error, text(error.what(), ", and asks to try again in ", asked.count(), " seconds"));
    const auto end = std::chrono::steady_clock::now() +
                     std::max<std::chrono::milliseconds>(asked, std::chrono::milliseconds(500 * failures));
    while (std::chrono::steady_clock::now() < end) {
      report(done, total);
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
    }
  }

  [[nodiscard]] std::string url(const std::string& revision) const {
    return text(endpoint_of(options_), "/", repo_id_, "/resolve/", url_encoded(revision), "/",
                url_encoded(filename_, "/"));
  }

  void report(std::int64_t done, std::int64_t total) const {
    if (options_.on_progress) options_.on_progress(done, total);
  }

  [[nodiscard]] RemoteFile describe(const Client& client, const RepositoryCache& cache) const {
    const Response response = client.describe(url(options_.revision));
    check_for_trouble(response);
    if (is_hash(options_.revision, 40) && response.header("x-error-code") == "EntryNotFound")
      cache.mark_absent(options_.revision, filename_);
    if (response.status == 404) refuse<MissingFile>(complaint(response));
    if (response.status >= 400) refuse(complaint(response));
    const bool is_linked = response.headers.contains("x-linked-etag");
    std::string etag = response.header(is_linked ? "x-linked-etag" : "etag");
    if (etag.starts_with("W/")) etag.erase(0, 2);
    std::erase(etag, '"');
    const std::string commit = response.header("x-repo-commit");
    if (!is_hash(commit, 40) || !is_plain_name(etag))
      throw ConnectionError("the answer has no valid commit and ETag; it may come from a proxy or a login page");
    const bool has_own_length = response.is_success() && !response.headers.contains("x-linked-size");
    return {commit, etag, number_in(response.header(has_own_length ? "content-length" : "x-linked-size"))};
  }

  // One request, for what `blob` lacks.
  void fetch_rest(const Client& client, const RemoteFile& remote, PartialBlob& blob, ProgressBar& bar) const {
    const std::int64_t offset = blob.size();
    bool has_begun = false;
    const auto sink = [&](const Response& response, std::string_view bytes) {
      if (!std::exchange(has_begun, true)) {
        const bool is_rest = response.status == 206;
        if (is_rest && !response.header("content-range").starts_with(text("bytes ", offset, "-")))
          refuse("the server sent another range than was asked for");
        if (!is_rest) blob.restart();
      }
      if (remote.size >= 0 && blob.size() + std::ssize(bytes) > remote.size) {
        blob.restart();
        refuse("the server sent more than the ", remote.size, " bytes that it had announced");
      }
      blob.append(bytes);
    };
    const auto pulse = [&] {
      bar.update(blob.size());
      report(blob.size(), remote.size);
    };
    // By the commit, since the branch may have moved on.
    const Response response = client.fetch(url(remote.commit), offset, sink, pulse);
    if (response.status == 416) blob.restart();
    check_for_trouble(response);
    if (response.status == 416) throw ConnectionError(complaint(response));
    if (!response.is_success()) refuse(complaint(response));
    if (blob.size() < remote.size)
      throw ConnectionError(text("only ", blob.size(), " of ", remote.size, " bytes came"));
  }

  void fetch(const Client& client, const RemoteFile& remote, const fs::path& target) const {
    PartialBlob blob(target);
    if (blob.size() > remote.size) blob.restart();
    ProgressBar bar(
        filename_, remote.size,
        {.unit = "B", .initial = blob.size(), .enabled = options_.progress && !is_on("HF_HUB_DISABLE_PROGRESS_BARS")});
    std::int64_t furthest = blob.size();
    for (int failures = 0; blob.size() != remote.size;) {
      try {
        fetch_rest(client, remote, blob, bar);
        break;
      } catch (const ConnectionError& error) {
        failures = blob.size() > furthest ? 0 : failures + 1;
        furthest = std::max(furthest, blob.size());
        if (failures == most_failures_in_a_row)
          give_up(error, text(error.what(), "; another try goes on from byte ", blob.size()));
        wait_after(error, failures, blob.size(), remote.size);
      }
    }
    report(blob.size(), remote.size);
    if (!blob.is_sound()) {
      blob.discard();
      refuse("what came does not have the ", remote.etag.size() == 64 ? "SHA-256" : "SHA-1",
             " that the Hub gave, and has been dropped; try again");
    }
    blob.finish();
  }

  std::string repo_id_;
  std::string filename_;
  const DownloadOptions& options_;
};

}  // namespace

fs::path download(const std::string& repo_id, const std::string& filename, const DownloadOptions& options) {
  if (!is_plain_name(repo_id, "/") || std::ranges::count(repo_id, '/') > 1 || repo_id.find("--") != std::string::npos)
    fail<ValueError>("download: '", without_controls(repo_id),
                     "' is not a repository's name, such as 'timm/resnet18.a1_in1k'");
  if (!is_relative_path(filename))
    fail<ValueError>("download: '", without_controls(filename), "' is not a path inside a repository");
  if (!is_relative_path(options.revision))
    fail<ValueError>("download: '", without_controls(options.revision), "' is not a branch, tag or commit");
  const Download job(repo_id, filename, options);
  try {
    return job.run();
  } catch (const std::system_error& error) {
    job.refuse("cannot write to the cache: ", error.what());
  }
}

}  // namespace frit::hub
