// `frit embed` and `frit classify`.
#include <frit/io.hpp>
#include <frit/models/text.hpp>
#include <frit/models/vision.hpp>
#include <fstream>
#include <iostream>

#include "language_models.hpp"

namespace {

using namespace frit::models;

struct Arguments {
  void add_to(CLI::App& command, const std::string& example) {
    model.add_to(command, example, "By default float32");
    CLI::Option* const given = command.add_option(
        "INPUT", texts, "Texts, or image files for a model of images; by default standard input's lines");
    command.add_option("-f,--file", file, "A UTF-8 file with an input on each line")
        ->check(CLI::ExistingFile)
        ->excludes(given);
  }

  [[nodiscard]] bool has_image_model() const { return model.kind() == Kind::Image; }

  [[nodiscard]] std::vector<Image> read_images() const {
    std::vector<Image> images;
    for (const std::string& name : read_texts()) images.emplace_back(std::filesystem::path(name));
    return images;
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
  bool are_texts = false;
  ZeroShotOptions zero_shot;
};

frit::Tensor embeddings_of(const Arguments& arguments) {
  const ModelArguments& model = arguments.model;
  if (!arguments.has_image_model()) return Embedder(model.name(), model.for_models()).embed(arguments.read_texts());
  const ImageEmbedder embedder(model.name(), model.for_models());
  return arguments.are_texts ? embedder.embed_texts(arguments.read_texts()) : embedder.embed(arguments.read_images());
}

std::vector<Prediction> predictions_of(const Arguments& arguments) {
  const ModelArguments& model = arguments.model;
  if (arguments.has_image_model())
    return ImageClassifier(model.name(), model.for_models(), arguments.zero_shot).classify(arguments.read_images());
  const Classifier classifier(model.name(), model.for_models());
  if (!arguments.zero_shot.candidate_labels.empty()) throw frit::ValueError("only CLIP takes --label");
  return classifier.classify(arguments.read_texts());
}

void embed(const Arguments& arguments) {
  const frit::Tensor embeddings = embeddings_of(arguments);
  if (!arguments.output.empty()) return frit::save_npy(embeddings, arguments.output);
  const std::int64_t width = embeddings.size(1);
  for (std::int64_t at = 0; const float value : embeddings.to_vector<float>()) {
    std::printf("%s%.9g%s", at % width == 0 ? "[" : ", ", value, at % width == width - 1 ? "]\n" : "");
    ++at;
  }
  show("");  // It reports a failed write.
}

void classify(const Arguments& arguments) {
  for (const auto& [label, score] : predictions_of(arguments)) show(label + "\t" + std::to_string(score) + "\n");
}

}  // namespace

void add_embed(CLI::App& app) {
  const auto arguments = std::make_shared<Arguments>();
  CLI::App& command =
      *app.add_subcommand("embed", "Print each text's or image's embedding as a JSON list, one to a line");
  arguments->add_to(command, "sentence-transformers/all-MiniLM-L6-v2");
  command.add_option("-o,--output", arguments->output, "Write a .npy file of [inputs, dimension] instead");
  command.add_flag("--text", arguments->are_texts, "For CLIP: the inputs are texts");
  command.callback([arguments] { embed(*arguments); });
}

void add_classify(CLI::App& app) {
  const auto arguments = std::make_shared<Arguments>();
  CLI::App& command = *app.add_subcommand("classify", "Print each text's or image's likeliest label and its score");
  arguments->add_to(command, "distilbert/distilbert-base-uncased-finetuned-sst-2-english");
  ZeroShotOptions& zero_shot = arguments->zero_shot;
  command.add_option("--label", zero_shot.candidate_labels, "For CLIP: a label to choose from; repeat it for each")
      ->allow_extra_args(false);
  command.add_option("--template", zero_shot.hypothesis_template, "For CLIP: the text, with {} for a label")
      ->capture_default_str();
  command.callback([arguments] { classify(*arguments); });
}
