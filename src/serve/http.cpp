#include "serve/http.hpp"

#define CPPHTTPLIB_LISTEN_BACKLOG 4096
#include <httplib.h>

#include <cerrno>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <set>
#include <thread>

#include "core/control_characters.hpp"
#include "core/text.hpp"

namespace frit::serve {
namespace {

using Outcome = httplib::Server::HandlerResponse;

// So much of a body past the limit is read and dropped, since many clients see no reply until they have sent it all.
constexpr std::int64_t most_dropped_bytes = 128 << 20;
constexpr std::size_t most_form_fields = 64;
// Longer than the 5 seconds for which common clients keep an idle connection, so that it is they who close it.
constexpr std::chrono::seconds idle_timeout{10};
constexpr std::chrono::seconds silence_timeout{10};

// cpp-httplib's own pool can leave a connection of a burst waiting behind a long reply, though it could grow.
class ConnectionThreads final : public httplib::TaskQueue {
 public:
  explicit ConnectionThreads(std::int64_t limit) : limit_(limit) {}

  bool enqueue(std::function<void()> task) override {
    const std::lock_guard lock(mutex_);
    if (idle_ <= std::ssize(tasks_) && std::ssize(threads_) < limit_) {
      try {
        threads_.emplace_back([this] { work(); });
        ++idle_;
      } catch (const std::system_error&) {
        return false;
      }
    }
    tasks_.push_back(std::move(task));
    changed_.notify_one();
    return true;
  }

  void shutdown() override {
    {
      const std::lock_guard lock(mutex_);
      is_closing_ = true;
    }
    changed_.notify_all();
    for (std::thread& thread : threads_) thread.join();
  }

 private:
  void work() {
    std::unique_lock lock(mutex_);
    while (true) {
      changed_.wait(lock, [&] { return is_closing_ || !tasks_.empty(); });
      if (tasks_.empty()) return;
      const std::function<void()> task = std::move(tasks_.front());
      tasks_.pop_front();
      --idle_;
      lock.unlock();
      task();
      lock.lock();
      ++idle_;
    }
  }

  const std::int64_t limit_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> tasks_;
  std::vector<std::thread> threads_;
  std::int64_t idle_ = 0;
  bool is_closing_ = false;
};

// cpp-httplib's own waits without limit for a client that keeps sending, however slowly.
class HttpServer final : public httplib::Server {
 public:
  void cut_connections_at(std::chrono::steady_clock::time_point deadline) {
    std::unique_lock lock(mutex_);
    has_none_.wait_until(lock, deadline, [&] { return sockets_.empty(); });
    for (const socket_t socket : sockets_) httplib::detail::shutdown_socket(socket);
  }

 private:
  bool process_and_close_socket(socket_t socket) override {
    std::unique_lock lock(mutex_);
    sockets_.insert(socket);
    lock.unlock();
    std::string remote_address;
    std::string local_address;
    int remote_port = 0;
    int local_port = 0;
    httplib::detail::get_remote_ip_and_port(socket, remote_address, remote_port);
    httplib::detail::get_local_ip_and_port(socket, local_address, local_port);
    const auto serve = [&](httplib::Stream& stream, bool is_last, bool& has_closed) {
      return process_request(stream, remote_address, remote_port, local_address, local_port, is_last, has_closed,
                             nullptr);
    };
    const bool worked =
        httplib::detail::process_server_socket(svr_sock_, socket, keep_alive_max_count_, idle_timeout.count(),
                                               silence_timeout.count(), 0, silence_timeout.count(), 0, serve);
    lock.lock();
    sockets_.erase(socket);
    httplib::detail::shutdown_socket(socket);
    httplib::detail::close_socket(socket);
    has_none_.notify_all();
    return worked;
  }

  std::mutex mutex_;
  std::condition_variable has_none_;
  std::set<socket_t> sockets_;
};

Head head_of(const httplib::Request& request) {
  return {request.method,
          request.path,
          request.get_header_value("Authorization"),
          request.get_header_value("Host"),
          request.get_header_value("Origin"),
          request.get_header_value("Access-Control-Request-Headers"),
          request.local_addr};
}

void fill(httplib::Response& response, Reply reply) {
  response.status = reply.status;
  for (const auto& [name, value] : reply.headers) response.set_header(name, value);
  if (!reply.stream) return response.set_content(std::move(reply.body), reply.content_type);
  response.set_chunked_content_provider(
      reply.content_type, [stream = std::move(reply.stream)](std::size_t, httplib::DataSink& sink) {
        stream([&](std::string_view bytes) { return bytes.empty() || sink.write(bytes.data(), bytes.size()); },
               sink.is_writable);
        sink.done();
        return true;
      });
}

}  // namespace

std::string base64(const std::string& bytes) { return httplib::detail::base64_encode(bytes); }

struct Listener::State {
  [[nodiscard]] Reply too_large(const httplib::Request& request) const {
    const std::int64_t limit = service.body_rules(request.path).max_bytes;
    return service.refuse(413, text("the body is larger than the limit of ", limit, " bytes"));
  }

  [[nodiscard]] std::optional<Reply> screen(const httplib::Request& request) const {
    if (std::optional<Reply> reply = service.screen(head_of(request))) return reply;
    const auto [max_bytes, is_form] = service.body_rules(request.path);
    if (std::cmp_greater(request.get_header_value_u64("Content-Length"), max_bytes)) return too_large(request);
    if (request.is_multipart_form_data() == is_form &&
        request.get_header_value("Content-Encoding", "identity") == "identity")
      return std::nullopt;
    return service.refuse(415, is_form ? "the body must be multipart/form-data, and not compressed"
                                       : "the body must be JSON, neither a form nor compressed");
  }

  [[nodiscard]] Reply answer(const httplib::Request& request, const httplib::ContentReader& read) const {
    const BodyRules rules = service.body_rules(request.path);
    Body body;
    std::int64_t size = 0;
    const auto append = [&](const char* bytes, std::size_t count) {
      size += static_cast<std::int64_t>(count);
      if (size <= rules.max_bytes) (body.form.empty() ? body.bytes : body.form.back().content).append(bytes, count);
      return true;
    };
    const auto add_field = [&](const httplib::FormData& field) {
      body.form.push_back({field.name, {}});
      return body.form.size() <= most_form_fields;
    };
    const bool is_whole = rules.is_form ? read(add_field, append) : read(append);
    if (size > rules.max_bytes) return too_large(request);
    if (!is_whole && rules.is_form)
      return service.refuse(400, text("the form is malformed or cut short, or has over ", most_form_fields, " fields"));
    if (!is_whole) return service.refuse(400, "the body did not arrive whole");
    return service.answer(head_of(request), body, [&] { return !request.is_connection_closed(); });
  }

  void route() {
    server.set_pre_routing_handler([this](const httplib::Request& request, httplib::Response& response) {
      const_cast<httplib::Request&>(request).ranges.clear();  // No reply here can be had in parts.
      std::optional<Reply> reply = screen(request);
      if (reply) fill(response, std::move(*reply));
      return reply ? Outcome::Handled : Outcome::Unhandled;
    });
    server.Post(".*", [this](const httplib::Request& request, httplib::Response& response,
                             const httplib::ContentReader& read) { fill(response, answer(request, read)); });
    server.set_error_handler([this](const httplib::Request& request, httplib::Response& response) {
      if (!response.body.empty()) return Outcome::Unhandled;
      const std::string reason = text("the HTTP request was not accepted: ", httplib::status_message(response.status));
      fill(response, response.status == 413 ? too_large(request) : service.refuse(response.status, reason));
      return Outcome::Handled;
    });
    server.set_post_routing_handler([this](const httplib::Request& request, httplib::Response& response) {
      for (const auto& [name, value] : service.common_headers(head_of(request))) response.set_header(name, value);
      service.count_response(response.status);
    });
  }

  Service& service;
  HttpServer server = {};
  int port = 0;
  std::thread acceptor = {};
};

Listener::Listener(Service& service, const std::string& host, int port, std::int64_t max_connections,
                   std::int64_t max_body_bytes)
    : state_(new State{service}) {
  httplib::Server& server = state_->server;
  server.new_task_queue = [max_connections] { return new ConnectionThreads(max_connections); };
  // The default, SO_REUSEPORT, would let a second server take half of this one's clients.
  server.set_socket_options([](socket_t socket) { httplib::set_socket_opt(socket, SOL_SOCKET, SO_REUSEADDR, 1); });
  server.set_tcp_nodelay(true).set_payload_max_length(max_body_bytes + most_dropped_bytes);
  server.set_keep_alive_timeout(idle_timeout).set_read_timeout(silence_timeout).set_write_timeout(silence_timeout);
  state_->route();
  errno = 0;
  state_->port = port == 0 ? server.bind_to_any_port(host) : server.bind_to_port(host, port) ? port : -1;
  if (const int code = errno; state_->port < 0) {
    const bool is_known = code == EADDRINUSE || code == EADDRNOTAVAIL || code == EACCES;
    fail<Error>("serve: cannot listen on '", without_controls(host), "', port ", port, ": ",
                is_known ? std::generic_category().message(code) : "it is no address of this machine");
  }
  state_->acceptor = std::thread([&server] { server.listen_after_bind(); });
  server.wait_until_ready();
}

Listener::~Listener() { close({}); }

void Listener::close(std::chrono::steady_clock::time_point deadline) {
  if (!state_->acceptor.joinable()) return;
  state_->server.stop();
  state_->server.cut_connections_at(deadline);
  state_->acceptor.join();
}

int Listener::port() const { return state_->port; }

}  // namespace frit::serve
