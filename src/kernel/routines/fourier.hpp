#pragma once

#include <cstdint>
#include <vector>

#include "kernel/heavy.hpp"

// Unscaled Fourier transforms. Operands are [outer, lengths..., inner], and the one option says whether the transform
// is the inverse. `FourierSupport` says which lengths a back end takes.
namespace frit::kernel::fourier {

enum class Kind : std::uint8_t {
  Complex,
  FromReal,  // To the first length / 2 + 1 terms. For our kernels the length is even, and `inner` is 1.
  ToReal,    // The reverse.
  Chirped,   // Bluestein's convolution, for any length. Inputs: the data, a chirp, and its padded mirror's spectrum.
};

inline constexpr std::int64_t largest_prime = 13;
inline constexpr std::int64_t longest = std::int64_t{1} << 29;

// Whether no prime factor is above `largest_prime`.
bool is_smooth(std::int64_t length);
// The least number from `length` on that has only the factors 2, 3 and 5.
std::int64_t next_fast_length(std::int64_t length);
// A smooth length as a product of primes and of powers of two up to `most`.
std::vector<std::int64_t> butterflies(std::int64_t length, std::int64_t most);

// One trip through memory, over complex numbers.
struct Pass {
  enum class Work : std::uint8_t {
    // Stockham's step: from [outer, radix, rest, stride] to [outer, rest, radix, stride], transformed along the radix
    // and
    // then turned by the product of the positions along radix and rest.
    Transform,
    // Between a real signal's terms and the transform of its neighbours taken as pairs, whose length is the radix.
    Untangle,
  };
  enum class Place : std::uint8_t { Input, Output, FirstScratch, SecondScratch };
  // Where the convolution reads or writes: each row of `length` is multiplied by a table. Beyond it lie zeros.
  struct Weights {
    int input = 0;  // 0 for none.
    std::int64_t length = 0;
  };

  Work work = Work::Transform;
  bool inverse = false;
  std::int64_t outer = 1, radix = 1, rest = 1, stride = 1;
  Place source = Place::Input, target = Place::Output;
  Weights before, after;

  [[nodiscard]] std::int64_t lines() const { return outer * rest * stride; }
  [[nodiscard]] std::int64_t source_row() const { return before.input != 0 ? before.length : radix * rest * stride; }
  [[nodiscard]] std::int64_t target_row() const { return after.input != 0 ? after.length : radix * rest * stride; }
};

struct Passes {
  std::vector<Pass> list;
  int scratch_buffers = 0;
  std::int64_t scratch_length = 0;  // Of each.
};

// What a device's kernel can hold, and how many lines it needs to be busy.
struct Capacity {
  std::int64_t longest_row = 0, longest_column = 0, least_lines = 1;
};

Passes plan(const Routine& op, const Capacity& capacity);

}  // namespace frit::kernel::fourier
