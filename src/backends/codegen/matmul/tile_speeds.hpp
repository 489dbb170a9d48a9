#pragma once

#include <array>
#include <cstdint>

namespace frit::codegen {

// A workgroup's part of a matmul on cooperative matrices.
struct MatrixTile {
  int subgroups_high, subgroups_wide;
  int high, wide;  // Matrices of sums in each subgroup.
  int depth;       // Matrices along the sum in each step.
  int stages;      // With two, the next step is stored to workgroup memory while this one is read.
};

// What the choice of a matmul's tile rests on. The defaults are an H100's.
struct TileSpeeds {
  static constexpr std::array<std::int64_t, 3> sides{128, 64, 32};
  static constexpr std::array<MatrixTile, 5> matrix_tiles{
      {{2, 2, 4, 4, 4, 1}, {2, 2, 4, 4, 2, 2}, {2, 2, 4, 2, 4, 1}, {2, 2, 2, 2, 4, 1}, {1, 4, 1, 1, 8, 1}}};

  std::array<double, sides.size()> efficiency{1.0, 0.87, 0.58};  // Of each side, as a share of the peak.
  double peak = 2e13;                                            // Multiply-adds in a second.
  std::int64_t busy_threads = 65536;                             // So many fill the device.
  bool large_blocks = true;  // Half as many threads with twice the sums are faster, where the layouts allow them.
  // Likewise for cooperative matrices. A tile with an efficiency of 0 gave a wrong result.
  std::array<double, matrix_tiles.size()> matrix_efficiency{1.0, 0.98, 0.73, 0.69, 0.33};
  double matrix_peak = 1.25e14;
  friend bool operator==(const TileSpeeds&, const TileSpeeds&) = default;
};

}  // namespace frit::codegen
