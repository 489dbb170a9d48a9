#include "language_models.hpp"

#include <cstdio>
#include <frit/settings.hpp>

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

void add_generate_options(CLI::App& command, frit::llm::GenerateOptions& options) {
  const auto add = [&](const char* name, auto& value, const char* help) {
    command.add_option(name, value, help)->capture_default_str();
  };
  command.add_option("-n,--max-new-tokens,--max-tokens", options.max_new_tokens, "The most tokens to generate");
  add("--temperature", options.temperature, "0 takes the likeliest token");
  add("--top-k", options.top_k, "Draw from so many of the likeliest tokens; 0 from all");
  add("--top-p", options.top_p, "Draw from the fewest likeliest tokens that have this probability");
  add("--repetition-penalty", options.repetition_penalty, "Above 1, discourages tokens that are in the text");
  add("--presence-penalty", options.presence_penalty, "Taken from the logit of each token generated so far");
  add("--frequency-penalty", options.frequency_penalty, "Likewise, for each time that it was generated");
  command.add_option("--seed", options.seed, "By default a random one");
  command
      .add_option_function<std::string>(
          "--stop", [&](const std::string& stop) { options.stop.push_back(stop); },
          "End before this text; may be repeated")
      ->trigger_on_parse();
  command.add_flag("--ignore-eos", options.ignore_eos, "Go on past the model's end tokens");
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
