#include "serve/transcriptions.hpp"

#include "serve/replies.hpp"

namespace frit::serve {
namespace {

// A small file can hold days of silence.
constexpr double most_seconds = 2 * 60 * 60;

std::string_view form_field(const std::vector<FormField>& form, std::string_view name) {
  const auto found = std::ranges::find(form, name, &FormField::name);
  return found == form.end() ? std::string_view() : found->content;
}

// To ignore one of these would be to answer another question.
void refuse_what_is_unsupported(const std::vector<FormField>& form) {
  for (const auto& [name, content] : form) {
    if (content.empty()) continue;
    if (name == "prompt") refuse_field("prompt", "is not supported");
    if (name == "stream" && content != "false" && content != "False") refuse_field("stream", "is not supported");
    if (name.starts_with("include")) refuse_field("include", "is not supported");
    if (name == "temperature" && content.find_first_not_of("0.") != std::string::npos)
      refuse_field("temperature", "must be 0, since the likeliest tokens are taken");
    if (name.starts_with("timestamp_granularities") && content != "segment")
      refuse_field("timestamp_granularities", "must be 'segment'");
  }
}

Json json_of(const std::vector<models::Segment>& segments) {
  Json list = Json::array();
  for (const auto& [start, end, words, tokens] : segments)
    list.push_back({{"id", list.size()}, {"start", start}, {"end", end}, {"text", words}, {"tokens", tokens}});
  return list;
}

}  // namespace

Reply transcribe(const models::Transcriber& transcriber, Worker& worker, const std::vector<FormField>& form,
                 bool translates, const IsConnected& is_connected) {
  refuse_what_is_unsupported(form);
  const std::string_view file = form_field(form, "file");
  const std::string_view format = form_field(form, "response_format");
  const bool has_times = format == "srt" || format == "vtt" || format == "verbose_json";
  if (!has_times && !format.empty() && format != "json" && format != "text")
    refuse_field("response_format", "must be 'json', 'text', 'srt', 'vtt' or 'verbose_json'");
  if (file.empty()) refuse_field("file", "must be a recording");

  models::Transcript transcript;
  double seconds = 0;
  const auto task = [&](const Worker::Checkpoint& checkpoint) {
    const Tensor samples = models::decode_audio(file, transcriber.sample_rate(), most_seconds);
    seconds = static_cast<double>(samples.numel()) / static_cast<double>(transcriber.sample_rate());
    transcript = transcriber.transcribe(samples, {.language = std::string(form_field(form, "language")),
                                                  .translate = translates,
                                                  .timestamps = has_times,
                                                  .on_step = checkpoint});
  };
  worker.run(task, is_connected);

  if (format == "text") return {200, transcript.text + "\n", "text/plain; charset=utf-8"};
  if (format == "srt") return {200, to_srt(transcript.segments), "text/plain; charset=utf-8"};
  if (format == "vtt") return {200, to_vtt(transcript.segments), "text/vtt; charset=utf-8"};
  Json reply{{"text", transcript.text}, {"usage", {{"type", "duration"}, {"seconds", seconds}}}};
  if (has_times) {
    reply.update({{"task", translates ? "translate" : "transcribe"},
                  {"language", transcript.language},
                  {"duration", seconds},
                  {"segments", json_of(transcript.segments)}});
  }
  return {200, spelled(reply)};
}

}  // namespace frit::serve
