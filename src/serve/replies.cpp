#include "serve/replies.hpp"

#include <atomic>
#include <random>

namespace frit::serve {

std::int64_t unix_time() { return std::chrono::system_clock::to_time_t(std::chrono::system_clock::now()); }

std::string new_id(std::string_view prefix) {
  static std::atomic<std::uint64_t> next(std::uint64_t{std::random_device()()} << 30);
  return text(prefix, next++);
}

std::string spelled(const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); }

void append_json_string(std::string& out, std::string_view utf8) {
  const auto needs_escape = [](unsigned char byte) { return byte < ' ' || byte == '"' || byte == '\\'; };
  if (std::ranges::any_of(utf8, needs_escape)) {
    out += spelled(utf8);
  } else {
    out.append(1, '"').append(utf8).append(1, '"');
  }
}

Refusal refusal_for(const std::exception_ptr& thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Refusal& refusal) {
    return refusal;
  } catch (const ValueError& error) {
    return {400, error.what()};
  } catch (const FileError& error) {  // Text was asked of a model without a tokenizer.
    return {400, error.what()};
  } catch (const OutOfMemory& error) {
    return {503, error.what()};
  } catch (const std::exception& error) {
    return {500, error.what()};
  }
}

Json error_of(const Refusal& refusal) {
  const auto or_null = [](const std::string& word) { return word.empty() ? Json() : Json(word); };
  return {{"error",
           {{"message", refusal.what()},
            {"type", refusal.status >= 500 ? "server_error" : "invalid_request_error"},
            {"param", or_null(refusal.param)},
            {"code", or_null(refusal.code)}}}};
}

Reply reply_for(const Refusal& refusal) {
  Reply reply{refusal.status, spelled(error_of(refusal))};
  if (refusal.status == 401) reply.headers.emplace_back("WWW-Authenticate", "Bearer");
  if (refusal.status == 503) reply.headers.emplace_back("Retry-After", "1");
  return reply;
}

Reply event_stream(std::function<void(const Send&, const IsConnected&)> stream) {
  return {.content_type = "text/event-stream", .headers = {{"Cache-Control", "no-cache"}}, .stream = std::move(stream)};
}

}  // namespace frit::serve
