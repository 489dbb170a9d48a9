#include "language_models.hpp"

#include <cstdio>
#include <frit/settings.hpp>
#include <fstream>
#include <sstream>

namespace {

// The argument itself if it is a JSON object, and else the file of that name.
std::string schema_text(const std::string& argument) {
  const std::size_t start = argument.find_first_not_of(" \t\r\n");
  if (start != std::string::npos && argument[start] == '{') return argument;
  std::ostringstream contents;
  if (!(contents << std::ifstream(argument, std::ios::binary).rdbuf()))
    throw frit::FileError("--json-schema: '" + argument + "' is neither a JSON object nor a file that holds one");
  return contents.str();
}

}  // namespace

void ModelArguments::add_to(CLI::App& command, const std::string& example, const std::string& dtype_help) {
  command.add_option("MODEL", name_, "A folder, a GGUF file, or a Hugging Face repository such as " + example)
      ->required();
  command.add_option("--device", device_, "cpu, cuda[:N], vulkan[:N] or webgpu[:N]; by default the best one present");
  command.add_option("--dtype", dtype_, dtype_help)->check(CLI::IsMember({"float32", "float16", "bfloat16"}));
  command.add_option("--revision", revision_, "The repository's branch, tag or commit")->capture_default_str();
  command.add_option("--threads", threads_, "CPU threads; by default one for each core")->check(CLI::Range(0, 4096));
}

frit::llm::LoadOptions ModelArguments::apply() const {
  frit::set_num_threads(threads_);
  frit::llm::LoadOptions options{.device = device_.empty() ? frit::best_device() : frit::Device(device_),
                                 .download = {.revision = revision_}};
  for (const frit::DType dtype : {frit::float32, frit::float16, frit::bfloat16}) {
    if (to_string(dtype) == dtype_) options.dtype = dtype;
  }
  return options;
}

frit::models::LoadOptions ModelArguments::for_models() const {
  const frit::llm::LoadOptions options = apply();
  return {.device = options.device, .dtype = options.dtype.value_or(frit::float32), .download = options.download};
}

void EngineArguments::add_to(CLI::App& command) {
  command
      .add_option_function<std::string>(
          "--adapter", [this](const std::string& argument) { add_adapter(argument); },
          "A LoRA adapter's folder, which gives it its name, or NAME=FOLDER; may be repeated")
      ->trigger_on_parse();
  command.add_flag("--no-prefix-cache", has_no_prefix_cache_, "Compute every prompt from its start");
  command.add_option("--cache-bits", cache_bits_, "8 quantizes the key/value cache")->check(CLI::IsMember({0, 8}));
  command.add_option("--draft-tokens", draft_tokens_,
                     "Speculative decoding: the most tokens to guess ahead; by default 4 with a draft model, else 0");
  command.add_option("--draft-model", draft_model_, "A small model that guesses; without one, the text so far does");
}

void EngineArguments::add_adapter(const std::string& argument) {
  std::error_code ignored;
  const std::size_t equals = std::filesystem::is_directory(argument, ignored) ? std::string::npos : argument.find('=');
  const bool is_named = equals != std::string::npos;
  const std::filesystem::path folder = is_named ? argument.substr(equals + 1) : argument;
  if (folder.empty()) throw CLI::ValidationError("--adapter", "it needs a folder");
  const std::string name =
      is_named ? argument.substr(0, equals)
               : std::filesystem::absolute(folder / "").lexically_normal().parent_path().filename().string();
  if (!adapters_.emplace(name, folder).second)
    throw CLI::ValidationError("--adapter", "two are named " + name + "; tell them apart with NAME=FOLDER");
  if (adapters_.size() == 1) first_adapter_ = name;
}

frit::llm::Model EngineArguments::load(const ModelArguments& model) const {
  frit::llm::LoadOptions options = model.apply();
  options.adapters = adapters_;
  return frit::llm::load(model.name(), options);
}

frit::llm::SchedulerOptions EngineArguments::scheduling(const ModelArguments& model,
                                                        frit::llm::SchedulerOptions options) const {
  constexpr std::int64_t usual_draft_tokens = 4;
  options.prefix_cache = !has_no_prefix_cache_;
  options.cache_bits = cache_bits_;
  options.draft_tokens = draft_tokens_.value_or(draft_model_.empty() ? 0 : usual_draft_tokens);
  if (draft_model_.empty()) return options;
  frit::llm::LoadOptions loading = model.apply();
  loading.download = {};  // The revision is the main model's.
  options.draft_model = std::make_shared<const frit::llm::Model>(frit::llm::load(draft_model_, loading));
  return options;
}

void SamplingArguments::add_to(CLI::App& command) {
  command_ = &command;
  const auto add = [&](const char* name, auto& value, const char* help) {
    command.add_option(name, value, help)->capture_default_str();
  };
  command.add_option("-n,--max-new-tokens,--max-tokens", options_.max_new_tokens, "The most tokens to generate");
  command.add_flag("--generation-config", takes_model_defaults_, "Take the defaults from generation_config.json");
  add("--temperature", options_.temperature, "0 takes the likeliest token");
  add("--top-k", options_.top_k, "Draw from so many of the likeliest tokens; 0 from all");
  add("--top-p", options_.top_p, "Draw from the fewest likeliest tokens that have this probability");
  add("--min-p", options_.min_p, "Leave out tokens below this share of the likeliest one's probability");
  add("--repetition-penalty", options_.repetition_penalty, "Above 1, discourages tokens that are in the text");
  add("--presence-penalty", options_.presence_penalty, "Taken from the logit of each token generated so far");
  add("--frequency-penalty", options_.frequency_penalty, "Likewise, for each time that it was generated");
  command
      .add_option_function<std::pair<frit::llm::Token, double>>(
          "--logit-bias", [this](const auto& pair) { options_.logit_bias[pair.first] = pair.second; },
          "Add BIAS to the logit of the token with this ID; may be repeated")
      ->delimiter('=')
      ->type_name("ID=BIAS")
      ->trigger_on_parse();
  command.add_option("--json-schema", schema_, "Write only JSON that fits this JSON Schema, or the one in this file");
  command.add_option("--seed", options_.seed, "By default a random one");
  command
      .add_option_function<std::string>(
          "--stop", [this](const std::string& stop) { options_.stop.push_back(stop); },
          "End before this text; may be repeated")
      ->trigger_on_parse();
  command.add_flag("--ignore-eos", options_.ignore_eos, "Go on past the model's end tokens");
}

frit::llm::GenerateOptions SamplingArguments::for_model(const frit::llm::Model& model) const {
  using Options = frit::llm::GenerateOptions;
  Options options = takes_model_defaults_ ? model.generation_defaults(options_) : options_;
  const auto prefer_given = [&](const char* name, auto member) {
    if (command_->count(name) > 0) options.*member = options_.*member;
  };
  prefer_given("--temperature", &Options::temperature);
  prefer_given("--top-k", &Options::top_k);
  prefer_given("--top-p", &Options::top_p);
  prefer_given("--min-p", &Options::min_p);
  prefer_given("--repetition-penalty", &Options::repetition_penalty);
  if (schema_) options.grammar = frit::llm::Grammar::json_schema(model.tokenizer(), schema_text(*schema_));
  return options;
}

void show(std::string_view text) {
  for (std::size_t i = 0; i < text.size(); ++i) {
    const bool is_c1 = text[i] == '\xc2' && i + 1 < text.size() && (text[i + 1] & 0xe0) == 0x80;
    const auto code = static_cast<unsigned char>(text[is_c1 ? ++i : i]);
    if (is_c1 || code == 0x7f || (code < ' ' && code != '\n' && code != '\t')) {
      std::printf("\\x%02x", code);
    } else {
      std::putchar(code);
    }
  }
  if (std::fflush(stdout) != 0) throw frit::FileError("cannot write to standard output");
}
