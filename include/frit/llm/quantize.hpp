#pragma once

#include <filesystem>
#include <string>

#include "frit/hub.hpp"
#include "frit/llm/export.hpp"
#include "frit/quant.hpp"

namespace frit::llm {

struct QuantizeOptions {
  quant::Scheme scheme = {};  ///< Of the linear layers. The embedding and the head get at least 8 bits.
  hub::DownloadOptions download = {};
};

/// Writes the model `name`, a folder or a repository, with quantized weights to a folder that `load` reads. `target`
/// must be new, empty, or the result of an earlier call.
FRIT_LLM_API void quantize(const std::string& name, const std::filesystem::path& target,
                           const QuantizeOptions& options = {});

}  // namespace frit::llm
