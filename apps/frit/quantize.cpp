#include "language_models.hpp"

namespace {

struct Arguments {
  std::string model;
  std::filesystem::path target;
  frit::llm::QuantizeOptions options;
};

}  // namespace

void add_quantize(CLI::App& app) {
  const auto arguments = std::make_shared<Arguments>();
  frit::llm::QuantizeOptions& options = arguments->options;
  CLI::App& command = *app.add_subcommand("quantize", "Write a language model with weights of 8 or 4 bits");
  command.add_option("MODEL", arguments->model, "A folder, or a Hugging Face repository")->required();
  command.add_option("OUT", arguments->target, "A new or empty folder")->required();
  command.add_option("--bits", options.scheme.bits)->check(CLI::IsMember({8, 4}))->capture_default_str();
  command.add_option("--group-size", options.scheme.group_size, "Weights that share a scale")
      ->check(CLI::IsMember({32, 64, 96, 128}))
      ->capture_default_str();
  command.add_option("--revision", options.download.revision, "The repository's branch, tag or commit")
      ->capture_default_str();
  command.callback([arguments] { frit::llm::quantize(arguments->model, arguments->target, arguments->options); });
}
