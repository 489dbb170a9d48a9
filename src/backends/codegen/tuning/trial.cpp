#include "backends/codegen/tuning/trial.hpp"

#include <algorithm>
#include <bit>
#include <chrono>

namespace frit::codegen {
namespace {

constexpr std::int64_t repeats = 8;  // In one submission, which hides what a submission costs.

// Slot 1 = a matmul of two views of slot 0, with `side` rows and columns.
kernel::Launch trial_matmul(std::int64_t side, DType dtype) {
  const std::int64_t bytes = static_cast<std::int64_t>(item_size(dtype)) * side * Trial::depth;
  kernel::Launch launch{.domain = {side * side}, .kept = 1};
  launch.anchor = {.op = kernel::Matmul{.m = side, .n = side, .k = Trial::depth},
                   .inputs = {{.buffer = 0, .dtype = dtype, .strides = {Trial::depth, 1}, .bytes = bytes},
                              {.buffer = 0, .dtype = dtype, .strides = {side, 1}, .bytes = bytes}},
                   .shape = {side, side},
                   .strides = {side, 1}};
  const int result = launch.add(kernel::Code::AnchorResult, {.buffer = 0, .strides = {1}});
  launch.add(kernel::Code::Store, {.buffer = 1, .strides = {1}, .bytes = 4 * side * side}, {result, -1, -1});
  return launch;
}

// Of a whole number that it holds exactly.
std::uint16_t narrow_bits(float value, DType dtype) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  return dtype == bfloat16 || value == 0 ? bits >> 16
                                         : (bits >> 16 & 0x8000) | ((bits & 0x7fffffff) - 0x38000000) >> 13;
}

}  // namespace

TrialData::TrialData(kernel::Backend& backend, DType dtype, std::int64_t count, std::int64_t result_bytes)
    : dtype_(dtype),
      buffers_{backend.memory().allocate(4 * count), backend.memory().allocate(result_bytes)},
      slots_{buffers_[0]->block(), buffers_[1]->block()} {
  std::vector<float> wide(count);
  for (std::int64_t i = 0; i < count; ++i) wide[i] = at(i);
  if (dtype == float32) {
    backend.upload(slots_[0], wide.data(), 4 * count);
    return;
  }
  std::vector<std::uint16_t> narrow(count);
  std::ranges::transform(wide, narrow.begin(), [&](float value) { return narrow_bits(value, dtype); });
  backend.upload(slots_[0], narrow.data(), 2 * count);
}

float TrialData::at(std::int64_t position) {
  const auto bits = static_cast<std::uint64_t>(position) * 0x9e3779b97f4a7c15;
  return static_cast<float>((bits ^ bits >> 29) * 0xbf58476d1ce4e5b9 >> 61) - 4;
}

Trial::Trial(const TestBed& bed, const TrialData& data, std::int64_t side, const TileSpeeds& speeds)
    : backend_(&bed.backend),
      data_(&data),
      side_(side),
      executable_(bed.compile(std::vector<kernel::Batch>(repeats, {trial_matmul(side, data.dtype())}), 2, speeds)) {}

double Trial::run() {
  backend_->synchronize();
  const auto start = std::chrono::steady_clock::now();
  kernel::Run run{.slots = data_->slots()};
  executable_->run(run);
  backend_->synchronize();
  const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  rate_ = std::max(rate_, static_cast<double>(repeats * side_ * side_ * depth) / seconds);
  return seconds;
}

// A few elements of each row of the first tiles. The diagonals pass through every place in a tile's rows and columns.
bool Trial::is_right() const {
  const std::int64_t rows = std::min<std::int64_t>(side_, 256);
  std::vector<float> results(rows * side_);
  backend_->download(results.data(), data_->slots()[1], 0, 4 * std::ssize(results));
  for (std::int64_t row = 0; row < rows; ++row) {
    for (const std::int64_t column : {row, (row * 7 + 3) % side_, side_ - 1 - row}) {
      float sum = 0;
      for (std::int64_t k = 0; k < depth; ++k)
        sum += TrialData::at(row * depth + k) * TrialData::at(k * side_ + column);
      if (results[row * side_ + column] != sum) return false;
    }
  }
  return true;
}

}  // namespace frit::codegen
