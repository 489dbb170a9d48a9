#pragma once

#include "linalg/operands.hpp"

namespace frit::linalg::factoring {

inline constexpr std::string_view not_finite = "holds NaN or infinity";

// Waits for `failed`, which has a batch's shape, and raises `LinAlgError` for the first place where it holds.
inline void raise_where(std::string_view op, const Tensor& failed, std::string_view fault,
                        std::string_view subject = "the matrix") {
  Checks checks(op, true);
  checks.add(failed, fault, subject);
  checks.settled({});
}

}  // namespace frit::linalg::factoring
