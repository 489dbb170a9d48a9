#pragma once

#include <cstdint>

namespace frit::random {

// Names one stream of random numbers.
struct Key {
  std::uint64_t seed;
  std::uint64_t stream;
};

// Each call takes the next stream of the program's seed.
Key next_key();

}  // namespace frit::random
