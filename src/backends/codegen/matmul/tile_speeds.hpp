#pragma once

#include <array>
#include <cstdint>

namespace frit::codegen {

// What the choice of a matmul's tile rests on. The defaults are an H100's.
struct TileSpeeds {
  static constexpr std::array<std::int64_t, 3> sides{128, 64, 32};

  std::array<double, sides.size()> efficiency{1.0, 0.8, 0.45};  // Of each side, as a share of the peak.
  double peak = 2e13;                                           // Multiply-adds in a second.
  std::int64_t busy_threads = 65536;                            // So many fill the device.
  bool large_blocks = true;  // Half as many threads with twice the sums are faster, where the layouts allow them.
  friend bool operator==(const TileSpeeds&, const TileSpeeds&) = default;
};

}  // namespace frit::codegen
