// frit's side of the ONNX rows. `frit_onnx_bench DEVICE NAME FILE` runs the model FILE.onnx on the inputs in FILE,
// which onnx_peer.py has written, and adds its result to them. Then it serves timed blocks.
#include <frit/onnx.hpp>

#include "timing.hpp"

using namespace frit;

int main(int argc, char** argv) try {
  if (argc != 4) throw ValueError("usage: frit_onnx_bench DEVICE NAME FILE");
  set_default_device(argv[1]);
  const std::string file = argv[3];
  const onnx::Model model = onnx::load(file + ".onnx");
  StateDict saved = load(file);
  Tensors inputs;
  for (const onnx::ValueInfo& input : model.inputs()) inputs.push_back(saved.at(input.name).to(model.device()));
  // Later runs may take other paths than the first, and they are the ones that are timed.
  for (int run = 0; run < 4; ++run) eval(saved["result"] = model.forward(inputs)[0]);
  save(saved, file);
  serve_blocks([&](std::int64_t) { eval(model.forward(inputs)); });
} catch (const std::exception& error) {
  std::fprintf(stderr, "frit_onnx_bench: %s\n", error.what());
  return 1;
}
