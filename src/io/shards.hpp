#pragma once

#include "frit/io.hpp"

namespace frit::io {

// The file or index of a folder. Any other path is returned as it is.
std::filesystem::path find_weights(std::string_view op, const std::filesystem::path& path);

struct Weights {
  StateDict tensors;
  Metadata metadata;
};

// What `load` gives, with the metadata of the same files.
Weights read_weights(const std::filesystem::path& path, const ReadOptions& options);

}  // namespace frit::io
