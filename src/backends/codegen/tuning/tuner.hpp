#pragma once

#include <mutex>
#include <optional>

#include "backends/codegen/matrices/matrices.hpp"
#include "backends/codegen/tuning/trial.hpp"

namespace frit::codegen {

// Knows how fast a device is with each tile. That is measured for the first plan with a large matmul, and is remembered
// in the kernel cache.
class Tuner {
 public:
  // `identity` tells the device, its driver and its limits from all others.
  Tuner(TestBed bed, Device device, const std::string& identity);

  // The defaults until there is a measurement, and for a deterministic plan.
  TileSpeeds speeds_for(const std::vector<kernel::Batch>& plan, const Matrices& matrices);

 private:
  // One of two sets of figures: of the tiles for any device, or of those for cooperative matrices.
  struct Record {
    std::string key;
    bool has_looked = false;
    std::optional<TileSpeeds> speeds = {};
  };

  void update(Record& record, bool is_needed, const std::function<TileSpeeds()>& measure) const;

  TestBed bed_;
  Device device_;
  std::mutex mutex_;
  Record by_threads_, by_matrices_;
};

// Speeds that leave only one of the tiles for cooperative matrices.
TileSpeeds only_matrix_tile(std::size_t tile);

}  // namespace frit::codegen
