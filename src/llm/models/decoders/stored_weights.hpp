#pragma once

#include <functional>
#include <variant>

#include "frit/quant.hpp"
#include "llm/models/decoders/layout.hpp"

namespace frit::models {

using Weight = std::variant<Tensor, quant::QuantizedMatrix>;

// A decoder's tensors, under the names that they have in a model with a head. Each is made on the CPU when it is asked
// for. A quantized matrix is always [out, in]. Experts are stored one by one, as "mlp.experts.0.gate_proj.weight".
struct StoredWeights {
  std::string source;  // For messages.
  std::map<std::string, std::function<Weight()>> makers = {};
  bool has_quantized_experts = false;
  DType dtype = float32;  // What the model was made to compute in.
};

// From a folder or a GGUF file. With `mmap` the tensors are the files' own pages. A stored head that only repeats a
// tied embedding is left out. One that differs from it stays, as in transformers.
StoredWeights read_stored_weights(const std::filesystem::path& path, const DecoderLayout& layout, bool mmap);

// Whether each expert's matrices are whole tiles, so that they can be stacked once they are quantized.
bool can_quantize_experts(const DecoderLayout& layout);

}  // namespace frit::models
