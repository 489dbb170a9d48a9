#include "llm/models/decoders/load.hpp"

#include "core/text.hpp"
#include "frit/nn/summary.hpp"
#include "frit/runtime.hpp"
#include "kernel/backend.hpp"
#include "llm/folder.hpp"
#include "llm/models/merge.hpp"

namespace frit::models {
namespace {

namespace fs = std::filesystem;

std::unique_ptr<Model> assemble(const Config& config, const Family& family, std::string_view task,
                                const DecoderLayout& layout, LayerSource& source) {
  if (task == family.tasks.front()) return std::make_unique<DecoderModel>(config, family, layout, source);
  return std::make_unique<CausalModel>(config, family, layout, source);
}

// On a GPU, the mapping ends once the weights have been copied.
StoredWeights weights_for(Device device, const fs::path& folder, const DecoderLayout& layout) {
  return read_stored_weights(folder, layout, !kernel::capabilities(device).has_host_memory);
}

std::unique_ptr<Model> fill(const Config& stored_config, const Family& family, std::string_view task,
                            DecoderLayout layout, StoredWeights stored, const LayerSource::Options& options) {
  layout.experts.are_quantized = can_quantize_experts(layout) && (stored.has_quantized_experts || options.quantization);
  const Config config = layout.experts.count == 0
                            ? stored_config
                            : stored_config.with_flag(quantized_experts, layout.experts.are_quantized);
  std::unique_ptr<Model> model;
  // The layers draw numbers that they never use, which must not come from the program's sequence.
  detail::rehearse([&] {
    LayerSource source(layout, options, std::move(stored));
    model = assemble(config, family, task, layout, source);
    source.check_all_are_used(model->architecture());
  });
  release_cached_memory();  // What the stored forms took will not be asked for again.
  model->eval();
  return model;
}

// Float16 never stands in for bfloat16, whose range some models need.
DType natural_dtype(DType dtype, Device place) {
  const kernel::Capabilities& device = kernel::capabilities(place);
  return (dtype == float16 || dtype == bfloat16) && (device.multiplies_fast(dtype) || !device.mixes_matmul_dtypes)
             ? dtype
             : float32;
}

}  // namespace

std::unique_ptr<Model> build_decoder(const Config& config, const Family& family, std::string_view task) {
  const DecoderLayout layout = read_layout(config, family);
  LayerSource source(layout, {.device = default_device(), .deviation = config.fraction("initializer_range", 0.02)});
  return assemble(config, family, task, layout, source);
}

DecoderLayout read_serving_layout(const fs::path& folder) {
  constexpr std::int64_t largest_head = 256;
  const Config config(folder / "config.json");
  DecoderLayout layout = read_layout(config, find_decoder(config));
  if (llm::is_file(folder / "adapter_config.json")) {
    fail<FileError>(llm::quoted_path(folder),
                    " also has an adapter_config.json; merge the adapter into the weights, or move it away");
  }
  if (layout.head_size % 4 != 0 || layout.head_size > largest_head) {
    fail<FileError>(llm::quoted_path(folder), ": heads of size ", layout.head_size,
                    " are not supported; multiples of 4 up to ", largest_head, " are");
  }
  return layout;
}

std::unique_ptr<Model> load_decoder(const fs::path& folder, const Config& config, Architecture architecture,
                                    const LoadOptions& options, const StoredAdapter* adapter) {
  if (options.num_labels) fail<ValueError>("load: ", architecture.name(), " has no labels, so it takes no num_labels");
  if (!is_floating(options.dtype) || item_size(options.dtype) == 1)
    fail<DTypeError>("load: a model computes in a float of 16 bits or more, not in ", options.dtype);
  const DecoderLayout layout = read_layout(config, *architecture.family);
  const Device device = options.device.value_or(default_device());
  StoredWeights stored = weights_for(device, folder, layout);
  if (adapter != nullptr) merge(*adapter, layout, device, stored);
  return fill(config, *architecture.family, architecture.task, layout, std::move(stored),
              {device, options.dtype, options.quantization});
}

ServedModel load_for_serving(const fs::path& folder, Device device, std::optional<DType> dtype,
                             const StoredAdapter* adapter) {
  if (dtype && dtype != float32 && dtype != float16 && dtype != bfloat16)
    fail<DTypeError>("a language model computes in float32, float16 or bfloat16, not ", *dtype);
  const DecoderLayout layout = read_serving_layout(folder);
  const Config config(folder / "config.json");
  const Family& family = find_decoder(config);
  StoredWeights stored = weights_for(device, folder, layout);
  const DType chosen = dtype ? *dtype : natural_dtype(stored.dtype, device);
  if (adapter != nullptr) merge(*adapter, layout, device, stored);
  std::unique_ptr<Model> model = fill(config, family, family.tasks.back(), layout, std::move(stored),
                                      {.device = device, .dtype = chosen, .is_for_serving = true});
  model->set_requires_grad(false);
  return {std::unique_ptr<CausalModel>(static_cast<CausalModel*>(model.release())), chosen};
}

}  // namespace frit::models
