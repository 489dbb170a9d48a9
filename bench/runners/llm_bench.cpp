// frit's side of the language models' rows. `frit_llm_bench DEVICE NAME FILE` reads the work from FILE, which
// llm_peer.py has written, and adds the logits of a few tokens to it. Then it serves timed blocks, in seconds per
// token.
#include <frit/llm.hpp>

#include "timing.hpp"

using namespace frit;

int main(int argc, char** argv) try {
  if (argc != 4) throw ValueError("usage: frit_llm_bench DEVICE NAME FILE");
  const Device device(argv[1]);
  const std::string file = argv[3];
  const bool is_quantized = std::string_view(argv[2]).find("-bf16-") == std::string_view::npos;
  const DType dtype = device.is_cpu() && is_quantized ? float32 : bfloat16;
  const llm::Model model = llm::load(file + ".model", {.device = device, .dtype = dtype});
  StateDict saved = load(file);
  std::vector<llm::Tokens> prompts;
  for (const Tensor& prompt : unstack(saved.at("prompts"))) prompts.push_back(prompt.to_vector<llm::Token>());
  const auto counted = saved.at("counted").item<double>();
  const llm::GenerateOptions options{.max_new_tokens = saved.at("new_tokens").item<std::int64_t>(),
                                     .temperature = saved.at("temperature").item<double>(),
                                     .top_p = saved.at("top_p").item<double>(),
                                     .ignore_eos = true};
  saved["result"] = model.logits(saved.at("sample").to_vector<llm::Token>());
  save(saved, file);

  // Decoding after a prompt counts from the first token.
  const bool skips_prompt = prompts.front().size() > 1 && options.max_new_tokens > 1;
  std::optional<std::chrono::steady_clock::time_point> first_token;
  const auto note = [&](const llm::Update&) {
    if (!first_token) first_token = std::chrono::steady_clock::now();
  };
  const Workload generate = [&](std::int64_t) {
    first_token.reset();
    model.generate_batch(prompts, options, {.on_update = note}, {.prefix_cache = false});
  };
  const auto time_block = [&] {
    const double whole = seconds_for(generate, 1);
    const auto now = std::chrono::steady_clock::now();
    return (skips_prompt ? std::chrono::duration<double>(now - first_token.value_or(now)).count() : whole) / counted;
  };
  seconds_for(generate, 2);
  serve(time_block, generate);
} catch (const std::exception& error) {
  std::fprintf(stderr, "frit_llm_bench: %s\n", error.what());
  return 1;
}
