#include "ops/nn/sampling.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numbers>

#include "frit/ops/creation.hpp"
#include "kernel/routines/sampling.hpp"
#include "ops/recording/routine.hpp"

namespace frit::ops {
namespace {

using kernel::sampling_words;
using kernel::SamplingRow;

constexpr RoutineOp sample_op("sample_tokens", kernel::sampling_family, 0);

// The output of SplitMix64 after `steps` from `state`.
std::uint64_t split_mix(std::uint64_t state, std::uint64_t steps) {
  std::uint64_t bits = state + (steps + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

SamplingRow packed(const Sampling& row) {
  const auto is_share = [](double value) { return value >= 0 && value <= 1; };
  if (!(row.temperature >= 0) || row.top_k < 0 || !is_share(row.top_p) || !is_share(row.min_p)) {
    fail<ValueError>("sample_tokens: the temperature (", row.temperature, ") and top_k (", row.top_k,
                     ") must be 0 or more, and top_p (", row.top_p, ") and min_p (", row.min_p, ") from 0 to 1");
  }
  const double scale = std::clamp(std::numbers::log2e / SamplingRow::depth_bits / row.temperature, 1e-30, 1e30);
  const double most_depth = std::min<double>(-std::log2(row.min_p) / SamplingRow::depth_bits, SamplingRow::deepest);
  const std::uint64_t key = split_mix(split_mix(row.seed, 0), row.counter);
  return {.scale = row.temperature == 0 ? 0 : static_cast<float>(scale),
          .top_k = static_cast<std::int32_t>(row.top_k < SamplingRow::largest_vocabulary ? row.top_k : 0),
          .top_p = row.top_p < 1 ? static_cast<float>(row.top_p) : 2,
          .most_depth = static_cast<float>(most_depth),
          .keys = {static_cast<std::uint32_t>(key), static_cast<std::uint32_t>(key >> 32)}};
}

}  // namespace

Tensor pack_sampling(std::span<const Sampling> rows, Device device) {
  std::vector<std::int32_t> words(rows.size() * sampling_words);
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const SamplingRow row = packed(rows[i]);
    std::memcpy(&words[i * sampling_words], &row, sizeof row);
  }
  return asarray(words, {std::ssize(rows), sampling_words}, {.device = device});
}

Tensor sample_tokens(const Tensor& logits, const Tensor& settings) {
  const Shape& shape = logits.shape();
  if (shape.size() != 2 || shape[1] < 1 || shape[1] > SamplingRow::largest_vocabulary)
    fail<ShapeError>("sample_tokens: the logits must be rows of 1 to 2^22 numbers, not ", shape);
  if (settings.shape() != Shape{shape[0], sampling_words} || settings.dtype() != int32)
    fail<ShapeError>("sample_tokens: settings of shape ", settings.shape(), " are not those of ", shape[0], " rows");
  if (!is_floating(logits.dtype())) fail<DTypeError>("sample_tokens: the logits must be floats, not ", logits.dtype());
  if (shape[0] == 0) return zeros({0}, {int32, logits.device()});
  const bool is_readable = item_size(logits.dtype()) == 2 && kernel::capabilities(logits.device()).reads_narrow_floats;
  return sample_op({is_readable ? logits.detach() : logits.detach().to(float32), settings}, {{{shape[0]}, int32}})[0];
}

}  // namespace frit::ops
