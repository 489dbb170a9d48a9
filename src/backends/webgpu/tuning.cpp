// A cost model picks each matmul's tile (128, 64 or 32 square) and its split-K factor. This measures the model's
// figures on the adapter: each tile's rate, how many threads fill the device, and whether larger blocks for fewer
// threads pay. Measuring each shape instead would stall every new batch size.
#include "backends/webgpu/tuning.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <locale>
#include <sstream>

#include "backends/codegen/template.hpp"
#include "core/disk_cache.hpp"
#include "core/settings.hpp"
#include "core/text.hpp"

namespace frit::webgpu {
namespace {

using codegen::TileSpeeds;
using kernel::Launch;

constexpr std::int64_t trial_depth = 512;
constexpr std::int64_t smallest_trial = 256;
constexpr std::int64_t largest_trial = 4096;
constexpr std::int64_t repeats = 8;  // In one submission, which hides what a submission costs.
constexpr double least_efficiency = 1e-3;
constexpr std::int64_t most_busy_threads = 1 << 20;

// A program with only small matmuls would spend more on measuring than it gains.
bool is_large_matmul(const kernel::Batch& batch) {
  constexpr double large = 1 << 30;
  const std::optional<kernel::AnchorOp>& anchor = batch[0].anchor;
  if (!anchor) return false;
  const kernel::Heavy& op = anchor->op;
  const auto reaches = [&](std::int64_t results, std::int64_t depth) {
    return static_cast<double>(results) * static_cast<double>(depth) >= large;
  };
  const std::int64_t results = numel(anchor->shape);
  if (const auto* matmul = std::get_if<kernel::Matmul>(&op)) return reaches(results, matmul->k);
  if (const auto* matmul = std::get_if<kernel::QuantizedMatmul>(&op)) return reaches(results, matmul->k);
  const auto* conv = std::get_if<kernel::Convolution>(&op);
  return conv != nullptr && reaches(numel(conv->output), numel(conv->weight) / conv->weight[0]);
}

// Slot 1 = a matmul of two views of slot 0, with `side` rows and columns.
Launch trial_matmul(std::int64_t side) {
  const std::int64_t factor_bytes = 4 * side * trial_depth;
  Launch launch{.domain = {side * side}, .kept = 1};
  launch.anchor = {.op = kernel::Matmul{.m = side, .n = side, .k = trial_depth},
                   .inputs = {{.buffer = 0, .strides = {trial_depth, 1}, .bytes = factor_bytes},
                              {.buffer = 0, .strides = {side, 1}, .bytes = factor_bytes}},
                   .shape = {side, side},
                   .strides = {side, 1}};
  const int result = launch.add(kernel::Code::AnchorResult, {.buffer = 0, .strides = {1}});
  launch.add(kernel::Code::Store, {.buffer = 1, .strides = {1}, .bytes = 4 * side * side}, {result, -1, -1});
  return launch;
}

// Matmuls of one size with one tile, and the best rate that they have reached.
class Trial {
 public:
  Trial(Context& context, std::int64_t side, std::size_t tile, bool large_blocks) : side_(side) {
    TileSpeeds only{.busy_threads = 1, .large_blocks = large_blocks};
    only.efficiency.fill(least_efficiency);
    only.efficiency[tile] = 1;
    executable_ = compile(context, std::vector<kernel::Batch>(repeats, {trial_matmul(side)}), 2, only);
  }

  // Returns its seconds.
  double run(Gpu& gpu, std::span<const kernel::Block> slots) {
    gpu.finish();
    const auto start = std::chrono::steady_clock::now();
    kernel::Run run{.slots = slots};
    executable_->run(run);
    gpu.finish();
    const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    rate_ = std::max(rate_, static_cast<double>(repeats * side_ * side_ * trial_depth) / seconds);
    return seconds;
  }

  [[nodiscard]] std::int64_t side() const { return side_; }
  [[nodiscard]] double rate() const { return rate_; }

 private:
  std::int64_t side_;
  std::unique_ptr<kernel::Executable> executable_;
  double rate_ = 0;
};

// From the largest matmul that leaves the device half idle, and the rate that it reaches.
std::int64_t busy_threads_of(std::span<const Trial> growing) {
  constexpr std::int64_t side = TileSpeeds::sides[0];
  const auto threads = [](const Trial& trial) { return trial.side() / side * trial.side() * 2; };
  auto busy = static_cast<double>(threads(growing.front()));
  for (const Trial& trial : growing) {
    const double share = trial.rate() / growing.back().rate();
    if (share < 0.5) busy = 1.3 * static_cast<double>(threads(trial)) / share;
  }
  return std::min(std::int64_t{1} << std::lround(std::log2(busy)), most_busy_threads);
}

TileSpeeds measure(Context& context, kernel::MemoryPool& memory) {
  constexpr double long_enough = 0.02;
  constexpr int rounds = 4;
  const std::array buffers{memory.allocate(4 * largest_trial * trial_depth),
                           memory.allocate(4 * largest_trial * largest_trial)};
  const std::array slots{buffers[0]->block(), buffers[1]->block()};
  // What the buffer held before might be subnormal, which is slow on some devices.
  const std::vector<float> ones(largest_trial * trial_depth, 1);
  {
    const std::scoped_lock lock(context.gpu.mutex());
    context.gpu.write({static_cast<WGPUBuffer>(slots[0].handle), 0, 4 * std::ssize(ones)}, ones.data());
  }

  std::vector<Trial> trials;
  for (std::int64_t side = smallest_trial; side <= largest_trial; side *= 2) {
    Trial& trial = trials.emplace_back(context, side, 0, false);
    trial.run(context.gpu, slots);  // Drivers finish compiling in the first run.
    if (trial.run(context.gpu, slots) > long_enough) break;
  }
  const std::size_t sizes = trials.size();
  const std::int64_t side = trials.back().side();
  for (std::size_t tile = 1; tile < TileSpeeds::sides.size(); ++tile) trials.emplace_back(context, side, tile, false);
  trials.emplace_back(context, side, 0, true);
  // They take turns, so that all see the device at its full clock.
  for (int round = 0; round < rounds; ++round) {
    for (Trial& trial : trials) trial.run(context.gpu, slots);
  }

  const std::span<const Trial> by_tile(&trials[sizes - 1], TileSpeeds::sides.size());
  TileSpeeds speeds{.peak = std::ranges::max_element(by_tile, {}, &Trial::rate)->rate(),
                    .busy_threads = busy_threads_of({trials.data(), sizes}),
                    .large_blocks = trials.back().rate() > by_tile[0].rate()};
  for (std::size_t tile = 0; tile < by_tile.size(); ++tile)
    speeds.efficiency[tile] = std::max(by_tile[tile].rate() / speeds.peak, least_efficiency);
  return speeds;
}

std::string written(const TileSpeeds& speeds) {
  std::ostringstream out;
  out.imbue(std::locale::classic());
  for (const double efficiency : speeds.efficiency) out << efficiency << ' ';
  out << speeds.peak << ' ' << speeds.busy_threads << ' ' << speeds.large_blocks;
  return out.str();
}

std::optional<TileSpeeds> parsed(const std::string& record) {
  std::istringstream in(record);
  in.imbue(std::locale::classic());
  TileSpeeds speeds;
  for (double& efficiency : speeds.efficiency) in >> efficiency;
  in >> speeds.peak >> speeds.busy_threads >> speeds.large_blocks;
  const bool is_sound = in && std::ranges::min(speeds.efficiency) >= least_efficiency && speeds.peak > 0 &&
                        speeds.busy_threads > 0 && speeds.busy_threads <= most_busy_threads;
  return is_sound ? std::optional(speeds) : std::nullopt;
}

}  // namespace

Tuner::Tuner(Context& context, kernel::MemoryPool& memory, const Adapter& adapter)
    : context_(context),
      memory_(memory),
      key_(text("tile speeds of ", adapter.description, ", ", adapter.driver, ", ",
                context.gpu.limits().maxComputeWorkgroupStorageSize, " bytes\n",
                codegen::embedded_source("tiled_matmul.wgsl"))) {}

TileSpeeds Tuner::speeds_for(const std::vector<kernel::Batch>& plan) {
  if (!settings().webgpu_tuning || plan.empty() || plan[0][0].deterministic) return {};
  const std::scoped_lock lock(mutex_);
  const bool is_needed = !known_ && std::ranges::any_of(plan, is_large_matmul);
  if (!std::exchange(has_looked_, true) || is_needed) known_ = parsed(disk_cache::find(key_).value_or(""));
  if (known_ || !is_needed) return known_.value_or(TileSpeeds());
  try {
    known_ = measure(context_, memory_);
  } catch (const OutOfMemory&) {
    return {};  // The plan itself may still fit.
  }
  disk_cache::insert(key_, written(*known_));
  if (settings().dump) log_message(text("measured the tiles of ", context_.device, ": ", written(*known_)));
  return *known_;
}

}  // namespace frit::webgpu
