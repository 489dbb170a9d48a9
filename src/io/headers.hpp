#pragma once

#include <optional>

#include "frit/io.hpp"
#include "io/file.hpp"

// What the readers would return, from a file's headers alone.
namespace frit::io {

// For a code such as "f4".
std::optional<DType> numpy_dtype(std::string_view code);

StoredTensor describe_npy(InputFile& file);
std::vector<StoredTensor> describe_npz(InputFile& file);
StoredTensor describe_idx(InputFile& file);

}  // namespace frit::io
