#pragma once

#include <cstdint>
#include <string_view>

namespace frit::data {

// Raises `IndexError` unless a dataset of `size` examples has `index`.
void check_index(std::string_view dataset, std::int64_t index, std::int64_t size);

}  // namespace frit::data
