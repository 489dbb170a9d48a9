#pragma once

#include "llm/models/decoders/decoder.hpp"

namespace frit::models {

struct StoredAdapter;

// Raises unless config.json describes a decoder that can generate.
DecoderLayout read_serving_layout(const std::filesystem::path& folder);

// The model that `config` names, for training.
std::unique_ptr<Model> load_decoder(const std::filesystem::path& folder, const Config& config,
                                    Architecture architecture, const LoadOptions& options,
                                    const StoredAdapter* adapter);

struct ServedModel {
  std::unique_ptr<CausalModel> model;
  DType dtype;
};

// Without `dtype` the model computes in float32 without tensor cores, and with them in the stored dtype.
ServedModel load_for_serving(const std::filesystem::path& folder, Device device, std::optional<DType> dtype,
                             const StoredAdapter* adapter);

}  // namespace frit::models
