#include "frit/llm/quantize.hpp"

#include "core/control_characters.hpp"
#include "core/text.hpp"
#include "frit/llm/model.hpp"
#include "frit/ops/manipulation.hpp"
#include "llm/folder.hpp"
#include "llm/models/decoders/load.hpp"

namespace frit::llm {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view weights_file = "model.safetensors";

bool holds_quantized_model(const fs::path& folder) {
  try {
    return !quant::load_weights(folder / weights_file, {.device = Device(), .mmap = true}).quantized.empty();
  } catch (const FileError&) {
    return false;
  }
}

void check_target(const fs::path& target) {
  std::error_code error;
  if (!fs::exists(target, error) || (fs::is_directory(target, error) && fs::is_empty(target, error))) return;
  if (!holds_quantized_model(target))
    fail<FileError>(target.string(), " holds something other than a quantized model; name a new or empty folder");
}

enum class Role : std::uint8_t { Other, Vocabulary, Linear };

Role role_of(const std::string& name, const Tensor& tensor, const models::DecoderLayout& layout) {
  const auto is = [&](std::string_view layer) { return name.ends_with(text(".", layer, ".weight")); };
  if (name == "lm_head.weight" || is(layout.names.embedding)) return Role::Vocabulary;
  const bool is_odd_expert = name.find(".experts.") != std::string::npos && !models::can_quantize_experts(layout);
  // A router is small, and its errors change which experts run.
  return tensor.ndim() != 2 || is(layout.names.positions) || is("mlp.gate") || is_odd_expert ? Role::Other
                                                                                             : Role::Linear;
}

quant::Weights quantized(const models::StoredWeights& stored, const models::DecoderLayout& layout,
                         const quant::Scheme& scheme) {
  quant::Weights result;
  for (const auto& [name, make] : stored.makers) {
    const models::Weight weight = make();
    if (!std::holds_alternative<Tensor>(weight))
      fail<ValueError>(stored.source, " is quantized already; start from the original");
    const auto& tensor = std::get<Tensor>(weight);
    const Role role = role_of(name, tensor, layout);
    if (role == Role::Other) {
      result.plain.emplace(name, tensor);
      continue;
    }
    // A few of GPT-2's last activations are in the hundreds, and 8 bits in its head alone cost 2 % of perplexity.
    if (role == Role::Vocabulary && layout.norm == models::Norm::Layer && scheme.bits == 8) {
      result.plain.emplace(name, item_size(tensor.dtype()) > 2 ? tensor.to(float16) : tensor);
      continue;
    }
    try {
      // Every logit comes from these, and 4 bits there cost more than in all the layers.
      const quant::Scheme own{role == Role::Vocabulary ? 8 : scheme.bits, scheme.group_size};
      const bool is_transposed = role == Role::Linear && layout.stores_transposed;
      result.quantized.emplace(name, quant::quantize(is_transposed ? transpose(tensor) : tensor, own));
    } catch (const OutOfMemory&) {
      throw;
    } catch (const Error& error) {
      fail<ValueError>(without_controls(name), ": ", error.what());
    }
  }
  return result;
}

}  // namespace

void quantize(const std::string& name, const fs::path& target, const QuantizeOptions& options) {
  const quant::Scheme& scheme = options.scheme;
  if (scheme.bits != 8 && scheme.bits != 4) fail<ValueError>("quantization takes 8 or 4 bits, not ", scheme.bits);
  check_target(target);
  const fs::path source = resolve(name, options.download);
  if (is_file(source)) fail<ValueError>(quoted_path(source), " is a GGUF file; start from the original folder");
  const models::DecoderLayout layout = models::read_serving_layout(source);
  const quant::Weights weights = quantized(models::read_stored_weights(source, layout, true), layout, scheme);
  try {
    fs::create_directories(target);
    quant::save_weights(weights, target / weights_file);
    for (const char* file : small_files) {
      // An earlier model's file must not stay, and a link to it must not be written through.
      fs::remove(target / file);
      if (!fs::exists(source / file)) continue;
      fs::copy_file(source / file, target / file);
      fs::permissions(target / file, fs::perms::owner_write, fs::perm_options::add);
    }
  } catch (const fs::filesystem_error& error) {
    fail<FileError>("cannot write to ", target.string(), ": ", error.code().message());
  }
}

}  // namespace frit::llm
