#include "onnx_commands.hpp"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <frit/error.hpp>
#include <frit/inspect.hpp>
#include <frit/io.hpp>

std::string inspect_with_onnx(const std::filesystem::path& path) {
  if (path.extension() == ".onnx") return frit::onnx::inspect_file(path);
  try {
    return frit::inspect_file(path);
  } catch (const frit::FileError& other) {
    // ONNX has no mark, so under another name only reading it tells.
    try {
      return frit::onnx::inspect_file(path);
    } catch (const frit::FileError&) {
      throw other;
    }
  }
}

void OnnxArguments::add_to(CLI::App& command) {
  command.add_option("MODEL", model, "An ONNX file")->required();
  command.add_option("--input", inputs, "An input's values")->type_name("NAME=FILE.npy")->allow_extra_args(false);
  command.add_option("--device", device, "cpu, cuda[:N], vulkan[:N] or webgpu[:N]; by default the best one");
}

frit::onnx::Model OnnxArguments::load() const {
  return frit::onnx::load(model, {.device = device.empty() ? frit::best_device() : frit::Device(device)});
}

std::map<std::string, frit::Tensor> OnnxArguments::read_inputs(const frit::onnx::Model& loaded) const {
  std::map<std::string, frit::Tensor> tensors;
  for (const std::string& argument : inputs) {
    // Both the name and the path may hold another equals sign.
    const auto declared = std::ranges::find_if(
        loaded.inputs(), [&](const frit::onnx::ValueInfo& info) { return argument.starts_with(info.name + "="); });
    const bool is_declared = declared != loaded.inputs().end();
    const std::size_t equals = is_declared ? declared->name.size() : argument.find('=');
    if (equals == std::string::npos)
      throw frit::ValueError("--input needs NAME=FILE.npy, not '" + escaped_name(argument) + "'");
    const std::string name = argument.substr(0, equals);
    frit::Tensor values = frit::load_npy(argument.substr(equals + 1), frit::Device());
    const frit::DType wanted = is_declared ? declared->dtype.value_or(frit::float32) : frit::float32;
    if (!fits_npy(wanted) && values.dtype() == frit::float32) values = values.to(wanted);
    if (!tensors.emplace(name, values).second)
      throw frit::ValueError("--input names '" + escaped_name(name) + "' twice");
  }
  return tensors;
}

std::string escaped_name(const std::string& name) {
  std::string shown;
  for (std::size_t i = 0; i < name.size(); ++i) {
    const bool is_c1 = name[i] == '\xc2' && i + 1 < name.size() && (name[i + 1] & 0xe0) == 0x80;
    const auto code = static_cast<unsigned char>(name[is_c1 ? ++i : i]);
    constexpr std::string_view digits = "0123456789abcdef";
    shown += is_c1 || code < ' ' || code == 0x7f ? std::string{'\\', 'x', digits[code >> 4], digits[code & 15]}
                                                 : std::string{name[i]};
  }
  return shown;
}
