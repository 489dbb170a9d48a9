#include <CLI/CLI.hpp>
#include <cstdio>
#include <frit/error.hpp>
#include <frit/io.hpp>
#include <set>

#include "onnx_commands.hpp"

namespace {

// A name that is safe on every system: anything but letters, digits and "-._" becomes "_". `taken` is in lower case,
// since some file systems ignore that.
std::string file_name_for(const std::string& output, std::set<std::string>& taken) {
  std::string stem = output.substr(0, 200);
  for (char& letter : stem) {
    if (std::isalnum(static_cast<unsigned char>(letter)) == 0 && letter != '-' && letter != '.') letter = '_';
  }
  if (stem.empty() || stem[0] == '.' || stem[0] == '-') stem.insert(0, "_");
  std::string name = stem;
  for (int count = 2; !taken.insert(CLI::detail::to_lower(name)).second; ++count)
    name = stem + "-" + std::to_string(count);
  return name + ".npy";
}

void run(const OnnxArguments& arguments, const std::filesystem::path& folder) {
  const frit::onnx::Model model = arguments.load();
  std::map<std::string, frit::Tensor> outputs = model.run(arguments.read_inputs(model));
  // A run that fails leaves the folder as it was.
  for (auto& [name, tensor] : outputs) {
    tensor = tensor.to(fits_npy(tensor.dtype()) ? tensor.dtype() : frit::float32).to(frit::Device());
    static_cast<void>(tensor.host_data());
  }
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error)
    throw frit::FileError("run: cannot make the folder '" + escaped_name(folder.string()) + "': " + error.message());
  std::set<std::string> taken;
  for (const frit::onnx::ValueInfo& info : model.outputs()) {
    const frit::Tensor& tensor = outputs.at(info.name);
    const std::filesystem::path file = folder / file_name_for(info.name, taken);
    frit::save_npy(tensor, file);
    std::printf("%s: %s %s in %s\n", escaped_name(info.name).c_str(), std::string(to_string(tensor.dtype())).c_str(),
                frit::to_string(tensor.shape()).c_str(), escaped_name(file.string()).c_str());
  }
}

}  // namespace

void add_run_command(CLI::App& app) {
  const auto arguments = std::make_shared<OnnxArguments>();
  const auto folder = std::make_shared<std::string>();
  CLI::App* const command = app.add_subcommand("run", "Run an ONNX model on .npy files");
  arguments->add_to(*command);
  command->add_option("--output", *folder, "The folder that gets one .npy file for each output")
      ->type_name("DIR")
      ->required();
  command->callback([=] { run(*arguments, *folder); });
}
