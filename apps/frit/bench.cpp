#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>
#include <chrono>
#include <cstdio>
#include <frit/error.hpp>
#include <frit/ops/creation.hpp>
#include <frit/random.hpp>
#include <frit/runtime.hpp>
#include <frit/settings.hpp>

#include "onnx_commands.hpp"

namespace {

using Tensors = std::map<std::string, frit::Tensor>;

struct Arguments : OnnxArguments {
  std::vector<std::string> sizes;
  double seconds = 2;
};

std::map<std::string, std::int64_t> sizes_by_name(const Arguments& arguments, const frit::onnx::Model& model) {
  std::map<std::string, std::int64_t> sizes;
  for (const frit::onnx::ValueInfo& info : model.inputs()) {
    for (const frit::onnx::Dimension& axis : info.shape.value_or(std::vector<frit::onnx::Dimension>())) {
      if (!axis.size) sizes[axis.name.empty() ? "?" : axis.name] = 1;
    }
  }
  std::string names;
  for (const auto& [name, size] : sizes) names += (names.empty() ? "" : ", ") + escaped_name(name);
  for (const std::string& argument : arguments.sizes) {
    const std::size_t equals = argument.rfind('=');
    const char* const end = argument.data() + argument.size();
    std::int64_t size = -1;
    if (equals == std::string::npos || std::from_chars(&argument[equals + 1], end, size).ptr != end || size < 0)
      throw frit::ValueError("--size needs AXIS=N, not '" + escaped_name(argument) + "'");
    const auto found = sizes.find(argument.substr(0, equals));
    if (found == sizes.end()) {
      throw frit::ValueError("--size: the inputs have no open axis '" + escaped_name(argument.substr(0, equals)) +
                             "'; theirs are " + (names.empty() ? "none" : names));
    }
    found->second = size;
  }
  return sizes;
}

// Integers are ones, which serve as token numbers and as masks.
Tensors inputs_for(const Arguments& arguments, const frit::onnx::Model& model) {
  Tensors inputs = arguments.read_inputs(model);
  const std::map<std::string, std::int64_t> sizes = sizes_by_name(arguments, model);
  for (const frit::onnx::ValueInfo& info : model.inputs()) {
    if (inputs.contains(info.name)) continue;
    if (!info.shape)
      throw frit::ValueError("bench: the input '" + escaped_name(info.name) + "' has no shape; give it with --input");
    frit::Shape shape;
    for (const frit::onnx::Dimension& axis : *info.shape)
      shape.push_back(axis.size ? *axis.size : sizes.at(axis.name.empty() ? "?" : axis.name));
    const frit::DType dtype = info.dtype.value_or(frit::float32);
    inputs[info.name] = is_floating(dtype) ? frit::randn(shape).to(dtype) : frit::ones(shape, {dtype});
  }
  static_cast<void>(model.run(inputs));  // It names a wrong input best.
  for (auto& [name, tensor] : inputs) tensor = tensor.to(model.device());
  frit::synchronize();
  return inputs;
}

template <class Work>
double milliseconds_of(Work work) {
  const auto start = std::chrono::steady_clock::now();
  [[maybe_unused]] const auto kept = work();
  frit::synchronize();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

void bench(const Arguments& arguments) {
  std::optional<frit::onnx::Model> loaded;
  const double loading = milliseconds_of([&] { return &loaded.emplace(arguments.load()); });
  const frit::onnx::Model& model = *loaded;  // NOLINT(bugprone-unchecked-optional-access)
  const Tensors inputs = inputs_for(arguments, model);
  std::printf("device     %s\n", to_string(model.device()).c_str());
  for (const auto& [name, tensor] : inputs) {
    std::printf("input      %s: %s %s\n", escaped_name(name).c_str(), std::string(to_string(tensor.dtype())).c_str(),
                frit::to_string(tensor.shape()).c_str());
  }
  const auto run = [&] { return milliseconds_of([&] { return model.run(inputs); }); };
  std::printf("load       %.1f ms\nfirst run  %.1f ms\n", loading, run());
  for (int i = 0; i < 3; ++i) run();  // A plan is tuned in its second run, and becomes a graph in its third.
  const std::int64_t kernels = frit::stats().kernels_launched;
  std::vector<double> times;
  for (double total = 0; times.size() < 3 || total < 1000 * arguments.seconds;) total += times.emplace_back(run());
  std::ranges::sort(times);
  std::printf("run        %.3f ms median, %.3f best, %.3f at the 90th percentile, of %zu runs\n",
              times[times.size() / 2], times[0], times[times.size() * 9 / 10], times.size());
  std::printf("kernels    %lld in each run\n",
              static_cast<long long>((frit::stats().kernels_launched - kernels) / std::ssize(times)));
}

}  // namespace

void add_bench_command(CLI::App& app) {
  const auto arguments = std::make_shared<Arguments>();
  CLI::App* const command = app.add_subcommand("bench", "Time an ONNX model; inputs that are not given are made up");
  arguments->add_to(*command);
  command->add_option("--size", arguments->sizes, "The size of an open axis, such as batch=32; by default 1")
      ->type_name("AXIS=N")
      ->allow_extra_args(false);
  command->add_option("--seconds", arguments->seconds, "How long to measure")
      ->check(CLI::Range(0.0, 3600.0))
      ->capture_default_str();
  command->callback([=] { bench(*arguments); });
}
