#pragma once

#include <filesystem>

#include "frit/llm/export.hpp"
#include "frit/quant.hpp"

namespace frit::llm {

/// Writes the model in the folder `source` to the folder `target`, with its linear layers quantized by `scheme` and its
/// embedding and head in 8 bits. `target` must be new, empty, or the result of an earlier call.
FRIT_LLM_API void quantize(const std::filesystem::path& source, const std::filesystem::path& target,
                           const quant::Scheme& scheme = {});

}  // namespace frit::llm
