#include <CLI/CLI.hpp>
#include <cstdio>
#include <frit/device.hpp>
#include <frit/inspect.hpp>
#include <frit/io.hpp>

#include "language_models.hpp"
#include "onnx_commands.hpp"

namespace {

void list_devices() {
  const frit::Device best = frit::best_device();
  for (const frit::DeviceInfo& info : frit::devices()) {
    std::string name = to_string(info.device);
    std::string note = info.device == best ? " (default)" : "";
    if (info.software) note = " (software; used only when asked for)";
    if (!info.available) name.erase(name.find(':'));
    std::printf("%-9s %s%s%s\n", name.c_str(), info.available ? "" : "not available: ", info.description.c_str(),
                note.c_str());
  }
}

struct Merge {
  void operator()() const {
    frit::StateDict tensors = frit::load(checkpoint, frit::Device());
    frit::Metadata metadata = frit::safetensors_info(checkpoint).metadata;
    if (only_weights) {
      constexpr std::string_view prefix = "model.";
      for (const auto& [key, tensor] : std::exchange(tensors, {})) {
        if (key.starts_with(prefix)) tensors[key.substr(prefix.size())] = tensor;
      }
      if (tensors.empty()) throw frit::ValueError("'" + checkpoint + "' is no checkpoint: no key begins with 'model.'");
      if (std::error_code ignored; std::filesystem::equivalent(checkpoint, output, ignored))
        throw frit::ValueError("the weights would replace the checkpoint; name another file");
      metadata.clear();
    }
    frit::save(tensors, output, {metadata});
  }

  std::string checkpoint;
  std::string output;
  bool only_weights = false;
};

}  // namespace

int main(int argc, char** argv) try {
  CLI::App app("Tensors, numerics and deep learning.", "frit");
  app.set_version_flag("--version", FRIT_VERSION);
  app.require_subcommand(1);
  app.add_subcommand("devices", "List the devices, and say why a kind is missing")->callback(list_devices);
  auto* inspect = &frit::inspect_file;
#ifdef FRIT_HAS_ONNX
  inspect = &inspect_with_onnx;
  add_run_command(app);
  add_bench_command(app);
#endif
  std::string file;
  app.add_subcommand("inspect", "Describe a file of weights, arrays or records, an image or a model")
      ->callback([&] { std::fputs(inspect(file).c_str(), stdout); })
      ->add_option("FILE", file, "safetensors, their index or folder, pt, npy, npz, IDX, rrec, JPEG, PNG, WebP or ONNX")
      ->required();
  Merge merge;
  CLI::App* const merging = app.add_subcommand("merge", "Join a checkpoint's pieces into one safetensors file");
  merging->callback(std::ref(merge));
  merging->add_option("CHECKPOINT", merge.checkpoint, "Its pieces are in the folder beside it")->required();
  merging->add_option("OUTPUT", merge.output, "The file to write")->required();
  merging->add_flag("--weights", merge.only_weights, "Keep only the model, under the keys of its state dict");
#ifdef FRIT_HAS_LLM
  add_generate(app);
  add_chat(app);
  add_transcribe(app);
  add_embed(app);
  add_classify(app);
  add_quantize(app);
  add_finetune(app);
#endif
#ifdef FRIT_HAS_SERVE
  add_serve(app);
#endif
  if (argc == 1) app.failure_message(CLI::FailureMessage::help);
  CLI11_PARSE(app, argc, argv);
} catch (const std::exception& error) {
  std::fprintf(stderr, "frit: %s\n", error.what());
  return 1;
}
