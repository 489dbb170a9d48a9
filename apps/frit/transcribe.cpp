#include <frit/models/speech.hpp>
#include <fstream>

#include "language_models.hpp"

namespace {

using namespace frit::models;

struct Arguments {
  ModelArguments model;
  std::filesystem::path audio, output;
  bool as_srt = false;
  TranscribeOptions options{.progress = true};
};

std::string timed_lines(const Transcript& transcript) {
  std::string lines;
  for (const Segment& segment : transcript.segments) {
    std::array<char, 64> times{};
    std::snprintf(times.data(), times.size(), "%.2f\t%.2f\t", segment.start, segment.end);
    lines += times.data() + segment.text + "\n";
  }
  return lines;
}

void transcribe(Arguments& arguments) {
  const std::filesystem::path& output = arguments.output;
  if (std::error_code ignored; std::filesystem::equivalent(arguments.audio, output, ignored))
    throw frit::ValueError("the text would replace the recording; name another file");
  const auto refuse_output = [&] { throw frit::FileError("cannot write '" + output.string() + "'"); };
  if (output.has_parent_path() && !std::filesystem::is_directory(output.parent_path())) refuse_output();
  TranscribeOptions& options = arguments.options;
  const bool as_srt = arguments.as_srt || CLI::detail::to_lower(output.extension().string()) == ".srt";
  options.timestamps |= as_srt;
  const Transcript transcript =
      Transcriber(arguments.model.name(), arguments.model.for_models()).transcribe(arguments.audio, options);
  if (options.language.empty() && !transcript.language.empty())
    std::fprintf(stderr, "Language: %s\n", transcript.language.c_str());
  const std::string result = as_srt               ? to_srt(transcript.segments)
                             : options.timestamps ? timed_lines(transcript)
                                                  : transcript.text + "\n";
  if (output.empty()) return show(result);
  if (!(std::ofstream(output, std::ios::binary) << result << std::flush)) refuse_output();
}

}  // namespace

void add_transcribe(CLI::App& app) {
  const auto arguments = std::make_shared<Arguments>();
  TranscribeOptions& options = arguments->options;
  CLI::App& command = *app.add_subcommand("transcribe", "Write down what is said in a recording");
  arguments->model.add_to(command, "openai/whisper-base", "By default float32");
  command.add_option("AUDIO", arguments->audio, "WAV, FLAC, Ogg or MP3 of any length, or - for standard input")
      ->check(CLI::ExistingFile | CLI::IsMember({"-"}))
      ->required();
  command.add_option("--language", options.language, "A code or a name, such as de or German; by default detected");
  command.add_flag("--translate", options.translate, "Write English, whatever is spoken");
  command.add_flag("--timestamps", options.timestamps, "Print each phrase after its start and end in seconds");
  command.add_flag("--srt", arguments->as_srt, "Print SubRip subtitles");
  command.add_option("-o,--output", arguments->output, "Write a file instead; one named .srt gets subtitles");
  command.add_flag("--sequential", options.sequential, "Run one window after the other, as transformers does");
  command.add_option("--batch-size", options.batch_size, "Windows of 30 s that run at once")->capture_default_str();
  command.callback([arguments] { transcribe(*arguments); });
}
