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
  EngineArguments engine;
  std::string embedder, transcriber;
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

// MODEL takes the role that its config.json fits.
frit::serve::Models load_models(const Arguments& arguments) {
  const std::string& name = arguments.model.name();
  if (name.empty() && arguments.embedder.empty() && arguments.transcriber.empty()) throw CLI::RequiredError("MODEL");
  frit::models::LoadOptions options = arguments.model.for_models();
  const bool transcribes = !name.empty() && arguments.model.kind() == frit::models::Kind::Speech;
  const bool embeds = !name.empty() && frit::models::is_text_encoder(name, options.download);
  const bool generates = !name.empty() && !transcribes && !embeds;
  if ((embeds && !arguments.embedder.empty()) || (transcribes && !arguments.transcriber.empty()))
    throw frit::ValueError("serve: there can be only one model of each kind");
  if (!generates && arguments.engine.has_any())
    throw frit::ValueError("serve: only a language model takes the options for adapters, the cache and drafts");
  frit::serve::Models models;
  if (generates) models.language = arguments.engine.load(arguments.model);
  if (embeds) models.embedder.emplace(name, options);
  if (transcribes) models.transcriber.emplace(name, options);
  options.download = {};  // The revision is MODEL's.
  if (!arguments.embedder.empty()) models.embedder.emplace(arguments.embedder, options);
  if (!arguments.transcriber.empty()) models.transcriber.emplace(arguments.transcriber, options);
  return models;
}

std::string names_of(const Arguments& arguments) {
  std::string names;
  for (const std::string& name : {arguments.model.name(), arguments.embedder, arguments.transcriber})
    names += (names.empty() || name.empty() ? "" : ", ") + name;
  return names;
}

void serve(Arguments& arguments) {
  frit::serve::ServerOptions& options = arguments.options;
  const frit::serve::Models models = load_models(arguments);
  const frit::Device device = arguments.model.apply().device.value_or(frit::Device());
  if (models.language) {
    options.scheduling = arguments.engine.scheduling(arguments.model, options.scheduling);
    options.scheduling.prefill_chunk = arguments.prefill_chunk.value_or(models.language->streaming_prefill_chunk());
  }
  options.drain_timeout = std::chrono::seconds(arguments.drain_seconds);
  for (const int number : {SIGINT, SIGTERM}) std::signal(number, ask_to_stop);
  frit::serve::Server server(models, options);
  if (options.api_key.empty() && !options.host.starts_with("127.") && options.host != "localhost" &&
      options.host != "::1")
    std::fputs("frit: anyone who can reach this address can use the model; --api-key prevents that\n", stderr);
  show("serving " + names_of(arguments) + " on " + to_string(device) + " at " + server.url() + "\n");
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
  CLI::App& command =
      *app.add_subcommand("serve", "Serve language, embedding and speech models over HTTP, with OpenAI's API");
  const auto add = [&](const char* name, auto& value, const char* help) {
    return command.add_option(name, value, help)->capture_default_str();
  };
  arguments->model.add_to(command);
  command.get_option("MODEL")->required(false);
  command.add_option("--embedding-model", arguments->embedder, "A further model, for /v1/embeddings");
  command.add_option("--transcription-model", arguments->transcriber, "A further model, for /v1/audio");
  arguments->engine.add_to(command);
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
  add("--max-audio-bytes", options.max_audio_bytes, "The same for a recording")->transform(CLI::AsSizeValue(true));
  add("--drain-timeout", arguments->drain_seconds, "Seconds that requests get to finish after SIGTERM")
      ->check(CLI::Range(0, 86400));
  command.callback([arguments] { serve(*arguments); });
}
