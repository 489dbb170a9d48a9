// `frit embed` and `frit classify`.
#include <frit/io.hpp>
#include <frit/models/text.hpp>
#include <fstream>
#include <iostream>

#include "language_models.hpp"

namespace {

struct Arguments {
  void add_to(CLI::App& command, const std::string& example) {
    model.add_to(command, example, "By default float32");
    CLI::Option* const given = command.add_option("TEXT", texts, "Without any, each line of standard input is a text");
    command.add_option("-f,--file", file, "A UTF-8 file with a text on each line")
        ->check(CLI::ExistingFile)
        ->excludes(given);
  }

  template <class Pipeline>
  [[nodiscard]] Pipeline load() const {
    const frit::llm::LoadOptions options = model.apply();
    return Pipeline(
        model.name(),
        {.device = options.device, .dtype = options.dtype.value_or(frit::float32), .download = options.download});
  }

  [[nodiscard]] std::vector<std::string> read_texts() const {
    if (!texts.empty()) return texts;
    std::ifstream opened;
    if (!file.empty()) opened.open(file, std::ios::binary);
    std::istream& input = file.empty() ? std::cin : opened;
    if (!input) throw frit::FileError("cannot read '" + file.string() + "'");
    std::vector<std::string> lines;
    for (std::string line; std::getline(input, line); lines.push_back(line)) {
      if (lines.empty() && line.starts_with("\xef\xbb\xbf")) line.erase(0, 3);
      if (line.ends_with('\r')) line.pop_back();
    }
    return lines;
  }

  ModelArguments model;
  std::vector<std::string> texts;
  std::filesystem::path file;
  std::filesystem::path output;
};

void embed(const Arguments& arguments) {
  const auto embedder = arguments.load<frit::models::Embedder>();
  const frit::Tensor embeddings = embedder.embed(arguments.read_texts());
  if (!arguments.output.empty()) return frit::save_npy(embeddings, arguments.output);
  const std::int64_t width = embedder.dimension();
  for (std::int64_t at = 0; const float value : embeddings.to_vector<float>()) {
    std::printf("%s%.9g%s", at % width == 0 ? "[" : ", ", value, at % width == width - 1 ? "]\n" : "");
    ++at;
  }
  show("");  // It reports a failed write.
}

void classify(const Arguments& arguments) {
  const auto classifier = arguments.load<frit::models::Classifier>();
  for (const auto& [label, score] : classifier.classify(arguments.read_texts()))
    show(label + "\t" + std::to_string(score) + "\n");
}

}  // namespace

void add_embed(CLI::App& app) {
  const auto arguments = std::make_shared<Arguments>();
  CLI::App& command = *app.add_subcommand("embed", "Print each text's embedding as a JSON list, one to a line");
  arguments->add_to(command, "sentence-transformers/all-MiniLM-L6-v2");
  command.add_option("-o,--output", arguments->output, "Write a .npy file of [texts, dimension] instead");
  command.callback([arguments] { embed(*arguments); });
}

void add_classify(CLI::App& app) {
  const auto arguments = std::make_shared<Arguments>();
  CLI::App& command = *app.add_subcommand("classify", "Print each text's likeliest label and its score");
  arguments->add_to(command, "distilbert/distilbert-base-uncased-finetuned-sst-2-english");
  command.callback([arguments] { classify(*arguments); });
}
