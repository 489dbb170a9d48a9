#pragma once

#include "frit/nested.hpp"

namespace frit::io {

inline constexpr int deepest_nesting = 50;

// `value.tensors()`, for a value that was read from `path`.
StateDict tensors_of(const Nested& value, std::string_view op, const std::filesystem::path& path);

}  // namespace frit::io
