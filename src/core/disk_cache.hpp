#pragma once

#include <optional>
#include <string>
#include <string_view>

// Compiled kernels and measurements in the folder of `set_kernel_cache`. Any number of processes may share it. It never
// fails: what cannot be read is a miss, and what cannot be written is left out.
namespace frit::disk_cache {

std::optional<std::string> find(std::string_view key);

// The least recently used entries go once the folder holds more than 256 MiB.
void insert(std::string_view key, std::string_view value);

}  // namespace frit::disk_cache
