#include <atomic>
#include <csignal>
#include <cstdio>
#include <frit/serve.hpp>
#include <future>
#include <thread>

#include "language_models.hpp"

namespace {

using namespace std::chrono_literals;

// After the drain, for the last step.
constexpr auto time_to_close = 15s;

struct Arguments {
  ModelArguments model;
  frit::serve::ServerOptions options;
  std::optional<std::int64_t> prefill_chunk;
  std::int64_t drain_seconds = 30;
};

std::atomic<bool> is_asked_to_stop;

// A second signal ends the program at once.
void ask_to_stop(int) {
  for (const int number : {SIGINT, SIGTERM}) std::signal(number, SIG_DFL);
  is_asked_to_stop = true;
}

void serve(Arguments& arguments) {
  frit::serve::ServerOptions& options = arguments.options;
  const frit::llm::Model model = arguments.model.load();
  options.scheduling.prefill_chunk = arguments.prefill_chunk.value_or(model.streaming_prefill_chunk());
  options.drain_timeout = std::chrono::seconds(arguments.drain_seconds);
  for (const int number : {SIGINT, SIGTERM}) std::signal(number, ask_to_stop);
  frit::serve::Server server(model, options);
  if (options.api_key.empty() && !options.host.starts_with("127.") && options.host != "localhost" &&
      options.host != "::1")
    std::fputs("frit: anyone who can reach this address can use the model; --api-key prevents that\n", stderr);
  show("serving " + model.name() + " on " + to_string(model.device()) + " at " + server.url() + "\n");
  while (!is_asked_to_stop) std::this_thread::sleep_for(20ms);
  std::fputs("frit: finishing the requests under way\n", stderr);
  const std::future<void> stopped = std::async(std::launch::async, [&] { server.stop(); });
  if (stopped.wait_for(options.drain_timeout + time_to_close) == std::future_status::timeout) {
    std::fputs("frit: some connections did not close in time\n", stderr);
    std::_Exit(1);
  }
}

}  // namespace

void add_serve(CLI::App& app) {
  const auto arguments = std::make_shared<Arguments>();
  frit::serve::ServerOptions& options = arguments->options;
  CLI::App& command = *app.add_subcommand("serve", "Serve a language model over HTTP, with OpenAI's API");
  const auto add = [&](const char* name, auto& value, const char* help) {
    return command.add_option(name, value, help)->capture_default_str();
  };
  arguments->model.add_to(command);
  add("--host", options.host, "The address to listen on");
  add("--port", options.port, "0 takes a free one")->check(CLI::Range(0, 65535));
  command.add_option("--api-key", options.api_key, "What clients must send as a bearer token")
      ->envname("FRIT_API_KEY")
      ->check([](const std::string& key) { return key.empty() ? "the key is empty" : ""; });
  command
      .add_option("--allow-host", options.allowed_hosts, "A name that a reverse proxy sends as Host; may be repeated")
      ->allow_extra_args(false);
  command
      .add_option("--allow-origin", options.allowed_origins,
                  "An origin whose web pages may use the server; may be repeated")
      ->allow_extra_args(false);
  command.add_option("--model-name", options.model_name, "What clients are told; by default MODEL");
  add("--max-batch", options.scheduling.max_batch, "Requests that run at once");
  add("--max-queue", options.max_queue, "Requests that may wait");
  command.add_option("--prefill-chunk", arguments->prefill_chunk,
                     "Tokens of prompts in a step: 512, or 128 on the CPU");
  add("--max-cache-bytes", options.scheduling.max_cache_bytes, "The limit of the key/value cache, such as 16GiB")
      ->transform(CLI::AsSizeValue(true));
  add("--max-body-bytes", options.max_body_bytes, "The limit of a request's body")->transform(CLI::AsSizeValue(true));
  add("--drain-timeout", arguments->drain_seconds, "Seconds that requests get to finish after SIGTERM")
      ->check(CLI::Range(0, 86400));
  command.callback([arguments] { serve(*arguments); });
}
