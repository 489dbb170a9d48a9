#pragma once

#include <cstdint>
#include <string_view>

namespace frit::data {

// Raises `IndexError` unless a dataset of `size` examples has `index`.
void check_index(std::string_view dataset, std::int64_t index, std::int64_t size);

// Number `counter` of the random sequence that `seed` names. It is the same on every platform.
std::uint64_t mix(std::uint64_t seed, std::uint64_t counter);

}  // namespace frit::data
