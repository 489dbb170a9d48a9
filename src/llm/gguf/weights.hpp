#pragma once

#include "llm/models/decoders/stored_weights.hpp"

namespace frit::llm::gguf {

// The file's tensors as transformers names and arranges them.
models::StoredWeights read_weights(const std::filesystem::path& path, const models::DecoderLayout& layout);

}  // namespace frit::llm::gguf
