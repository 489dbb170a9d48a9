#include <CLI/CLI.hpp>
#include <cstdio>
#include <frit/device.hpp>
#include <frit/inspect.hpp>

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
      ->add_option("FILE", file, "safetensors, their index or folder, npy, npz, IDX, rrec, JPEG, PNG or ONNX")
      ->required();
#ifdef FRIT_HAS_LLM
  add_generate(app);
  add_chat(app);
  add_quantize(app);
#endif
#ifdef FRIT_HAS_SERVE
  add_serve(app);
#endif
  CLI11_PARSE(app, argc, argv);
} catch (const std::exception& error) {
  std::fprintf(stderr, "frit: %s\n", error.what());
  return 1;
}
