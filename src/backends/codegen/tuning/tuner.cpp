// A cost model picks each matmul's tile and its split-K factor. This measures the model's figures on the device: each
// tile's rate, how many threads fill the device, and whether larger blocks for fewer threads pay. Measuring each shape
// instead would stall every new batch size.
#include "backends/codegen/tuning/tuner.hpp"

#include <algorithm>
#include <cmath>
#include <locale>
#include <sstream>

#include "backends/codegen/template.hpp"
#include "core/disk_cache.hpp"
#include "core/settings.hpp"

namespace frit::codegen {
namespace {

constexpr std::int64_t smallest_trial = 256;
constexpr std::int64_t largest_trial = 4096;
constexpr double long_enough = 0.02;
constexpr double least_efficiency = 1e-3;
constexpr std::int64_t most_busy_threads = 1 << 20;

// A program with only small matmuls would spend more on measuring than it gains.
bool is_large_matmul(const kernel::AnchorOp& anchor) {
  constexpr double large = 1 << 30;
  const kernel::Heavy& op = anchor.op;
  const auto reaches = [&](std::int64_t results, std::int64_t depth) {
    return static_cast<double>(results) * static_cast<double>(depth) >= large;
  };
  const std::int64_t results = numel(anchor.shape);
  if (const auto* matmul = std::get_if<kernel::Matmul>(&op)) return reaches(results, matmul->k);
  if (const auto* matmul = std::get_if<kernel::QuantizedMatmul>(&op)) return reaches(results, matmul->k);
  const auto* conv = std::get_if<kernel::Convolution>(&op);
  return conv != nullptr && reaches(numel(conv->output), numel(conv->weight) / conv->weight[0]);
}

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

TileSpeeds only_tile(std::size_t tile, bool large_blocks) {
  TileSpeeds only{.busy_threads = 1, .large_blocks = large_blocks};
  only.efficiency.fill(least_efficiency);
  only.efficiency[tile] = 1;
  return only;
}

// Ever larger trials, until one takes long enough to be timed.
std::vector<Trial> growing_trials(const TestBed& bed, const TrialData& data, const TileSpeeds& speeds) {
  std::vector<Trial> trials;
  for (std::int64_t side = smallest_trial; side <= largest_trial; side *= 2) {
    Trial& trial = trials.emplace_back(bed, data, side, speeds);
    trial.run();  // Drivers finish compiling in the first run.
    if (trial.run() > long_enough) break;
  }
  return trials;
}

// The trials take turns, so that all see the device at its full clock. One with a wrong result has the rate 0.
std::vector<double> rates_of(std::span<Trial> trials) {
  constexpr int rounds = 4;
  std::vector<double> rates;
  for (int round = 0; round < rounds; ++round) {
    for (Trial& trial : trials) {
      trial.run();
      if (round + 1 == rounds) rates.push_back(trial.is_right() ? trial.rate() : 0);
    }
  }
  return rates;
}

TileSpeeds measure_by_threads(const TestBed& bed, Device device) {
  const TrialData data(bed.backend, float32, largest_trial * Trial::depth, 4 * largest_trial * largest_trial);
  std::vector<Trial> trials = growing_trials(bed, data, only_tile(0, false));
  const std::size_t sizes = trials.size();
  const std::int64_t side = trials.back().side();
  for (std::size_t tile = 1; tile < TileSpeeds::sides.size(); ++tile)
    trials.emplace_back(bed, data, side, only_tile(tile, false));
  trials.emplace_back(bed, data, side, only_tile(0, true));
  const std::vector<double> rates = rates_of(trials);
  if (std::ranges::min(rates) == 0)
    fail<DeviceError>(device, " multiplies matrices wrongly; update its driver, or use another device");

  const std::span<const double> by_tile(&rates[sizes - 1], TileSpeeds::sides.size());
  TileSpeeds speeds{.peak = std::ranges::max(by_tile),
                    .busy_threads = busy_threads_of({trials.data(), sizes}),
                    .large_blocks = rates.back() > by_tile[0]};
  for (std::size_t tile = 0; tile < by_tile.size(); ++tile)
    speeds.efficiency[tile] = std::max(by_tile[tile] / speeds.peak, least_efficiency);
  return speeds;
}

TileSpeeds measure_by_matrices(const TestBed& bed, DType dtype) {
  const TrialData data(bed.backend, dtype, largest_trial * Trial::depth, 4 * largest_trial * largest_trial);
  const std::int64_t side = growing_trials(bed, data, only_matrix_tile(0)).back().side();
  std::vector<Trial> trials;
  trials.reserve(TileSpeeds::matrix_tiles.size());
  for (std::size_t tile = 0; tile < TileSpeeds::matrix_tiles.size(); ++tile)
    trials.emplace_back(bed, data, side, only_matrix_tile(tile));
  const std::vector<double> rates = rates_of(trials);
  TileSpeeds speeds{.matrix_peak = std::max(std::ranges::max(rates), 1.0)};
  for (std::size_t tile = 0; tile < rates.size(); ++tile)
    speeds.matrix_efficiency[tile] = rates[tile] / speeds.matrix_peak;
  return speeds;
}

std::string written(const TileSpeeds& speeds) {
  std::ostringstream out;
  out.imbue(std::locale::classic());
  for (const double efficiency : speeds.efficiency) out << efficiency << ' ';
  out << speeds.peak << ' ' << speeds.busy_threads << ' ' << speeds.large_blocks << ' ' << speeds.matrix_peak;
  for (const double efficiency : speeds.matrix_efficiency) out << ' ' << efficiency;
  return out.str();
}

std::optional<TileSpeeds> parsed(const std::string& record) {
  std::istringstream in(record);
  in.imbue(std::locale::classic());
  TileSpeeds speeds;
  for (double& efficiency : speeds.efficiency) in >> efficiency;
  in >> speeds.peak >> speeds.busy_threads >> speeds.large_blocks >> speeds.matrix_peak;
  for (double& efficiency : speeds.matrix_efficiency) in >> efficiency;
  const bool is_sound = in && std::ranges::min(speeds.efficiency) >= least_efficiency && speeds.peak > 0 &&
                        speeds.busy_threads > 0 && speeds.busy_threads <= most_busy_threads &&
                        std::ranges::min(speeds.matrix_efficiency) >= 0 && speeds.matrix_peak > 0;
  return is_sound ? std::optional(speeds) : std::nullopt;
}

}  // namespace

TileSpeeds only_matrix_tile(std::size_t tile) {
  TileSpeeds only{.busy_threads = 1, .matrix_efficiency = {}};
  only.matrix_efficiency[tile] = 1;
  return only;
}

Tuner::Tuner(TestBed bed, Device device, const std::string& identity)
    : bed_(std::move(bed)),
      device_(device),
      by_threads_{text("tile speeds of ", identity, "\n", embedded_source("tiled_matmul.wgsl"))},
      by_matrices_{text("matrix tile speeds of ", identity, "\n", embedded_source("matrix_matmul.wgsl"))} {}

void Tuner::update(Record& record, bool is_needed, const std::function<TileSpeeds()>& measure) const {
  is_needed = is_needed && !record.speeds;
  if (!std::exchange(record.has_looked, true) || is_needed)
    record.speeds = parsed(disk_cache::find(record.key).value_or(""));
  if (record.speeds || !is_needed) return;
  try {
    record.speeds = measure();
  } catch (const OutOfMemory&) {
    return;  // The plan itself may still fit.
  }
  disk_cache::insert(record.key, written(*record.speeds));
  if (settings().dump) log_message(text("measured the tiles of ", device_, ": ", written(*record.speeds)));
}

TileSpeeds Tuner::speeds_for(const std::vector<kernel::Batch>& plan, const Matrices& matrices) {
  if (plan.empty() || plan[0][0].deterministic) return {};
  bool has_large = false;
  std::optional<DType> narrow;
  for (const kernel::Batch& batch : plan) {
    const std::optional<kernel::AnchorOp>& anchor = batch[0].anchor;
    if (!anchor || !is_large_matmul(*anchor)) continue;
    has_large = true;
    if (matrices.takes(anchor->inputs[0].dtype)) narrow = anchor->inputs[0].dtype;
  }
  const std::scoped_lock lock(mutex_);
  update(by_threads_, has_large, [&] { return measure_by_threads(bed_, device_); });
  TileSpeeds speeds = by_threads_.speeds.value_or(TileSpeeds());
  if (matrices.m == 0) return speeds;
  update(by_matrices_, narrow.has_value(), [&] { return measure_by_matrices(bed_, narrow.value_or(float16)); });
  if (by_matrices_.speeds) {
    speeds.matrix_peak = by_matrices_.speeds->matrix_peak;
    speeds.matrix_efficiency = by_matrices_.speeds->matrix_efficiency;
  }
  return speeds;
}

}  // namespace frit::codegen
