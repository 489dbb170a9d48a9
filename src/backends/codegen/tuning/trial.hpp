#pragma once

#include <functional>

#include "backends/codegen/matmul/tile_speeds.hpp"
#include "kernel/backend.hpp"

// Matmuls whose results are known, to time a device's kernels and to check them.
namespace frit::codegen {

// A device, and how it compiles with speeds other than its own.
struct TestBed {
  kernel::Backend& backend;
  std::function<std::unique_ptr<kernel::Executable>(const std::vector<kernel::Batch>&, int slots, const TileSpeeds&)>
      compile;
};

// Small whole numbers, which every float holds and sums exactly, in a block of the device.
class TrialData {
 public:
  TrialData(kernel::Backend& backend, DType dtype, std::int64_t count, std::int64_t result_bytes);

  static float at(std::int64_t position);
  // The numbers, and room for results.
  [[nodiscard]] std::span<const kernel::Block> slots() const { return slots_; }
  [[nodiscard]] DType dtype() const { return dtype_; }

 private:
  DType dtype_;
  std::array<kernel::BufferRef, 2> buffers_;
  std::array<kernel::Block, 2> slots_;
};

// Matmuls of one size, and the best rate that they have reached.
class Trial {
 public:
  static constexpr std::int64_t depth = 512;

  // `speeds` are to leave one tile, and no reason for split-K.
  Trial(const TestBed& bed, const TrialData& data, std::int64_t side, const TileSpeeds& speeds);

  // Returns its seconds.
  double run();
  // Whether a sample of the last run's results is right.
  [[nodiscard]] bool is_right() const;

  [[nodiscard]] std::int64_t side() const { return side_; }
  [[nodiscard]] double rate() const { return rate_; }

 private:
  kernel::Backend* backend_;
  const TrialData* data_;
  std::int64_t side_;
  std::unique_ptr<kernel::Executable> executable_;
  double rate_ = 0;
};

}  // namespace frit::codegen
