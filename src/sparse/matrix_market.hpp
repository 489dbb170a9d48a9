#pragma once

#include <array>
#include <string_view>

#include "frit/sparse.hpp"

namespace frit::sparse {

// As a banner spells each `Symmetry`.
inline constexpr std::array<std::string_view, 4> symmetry_names{"general", "symmetric", "skew-symmetric", "hermitian"};

inline std::string_view name_of(Symmetry symmetry) { return symmetry_names[static_cast<std::size_t>(symmetry)]; }

}  // namespace frit::sparse
