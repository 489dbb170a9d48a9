#pragma once

#include <cstdint>
#include <random>

namespace frit::llm {

// Bits that `manual_seed` does not affect. In a virtual machine, opening the system's source takes as long as a tenth
// of a decoding step, so each thread does that once.
inline std::uint64_t unseeded_bits() {
  thread_local std::mt19937_64 numbers(std::uint64_t{std::random_device()()} << 32 | std::random_device()());
  return numbers();
}

}  // namespace frit::llm
