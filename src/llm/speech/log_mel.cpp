#include "llm/speech/log_mel.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "frit/autocast.hpp"
#include "frit/fft.hpp"
#include "frit/ops.hpp"
#include "frit/runtime.hpp"

namespace frit::models {
namespace {

// Slaney's mel scale is linear up to 1 kHz, which is 15 mels, and logarithmic above.
const double mels_per_log = 27 / std::log(6.4);
double hertz_of(double mels) { return mels < 15 ? mels * 200 / 3 : 1000 * std::exp((mels - 15) / mels_per_log); }

// [bins, terms]: triangles of equal area, up to 8 kHz.
std::vector<float> mel_filters(std::int64_t bins, std::int64_t terms, double highest_term) {
  const double mels_per_bin = (15 + std::log(8) * mels_per_log) / static_cast<double>(bins + 1);
  const auto corner = [&](std::int64_t number) { return hertz_of(mels_per_bin * static_cast<double>(number)); };
  std::vector<float> filters;
  for (std::int64_t bin = 0; bin < bins; ++bin) {
    const double low = corner(bin), peak = corner(bin + 1), high = corner(bin + 2);
    for (std::int64_t term = 0; term < terms; ++term) {
      const double hertz = highest_term * static_cast<double>(term) / static_cast<double>(terms - 1);
      const double height = std::min((hertz - low) / (peak - low), (high - hertz) / (high - peak));
      filters.push_back(static_cast<float>(std::max(height, 0.0) * 2 / (high - low)));
    }
  }
  return filters;
}

}  // namespace

LogMel::LogMel(const Config& config, Device device)
    : sample_rate(config.integer("sampling_rate", 16000, 1000, 1000000)),
      hop(config.integer("hop_length", 160, 1, sample_rate / 10)),
      window_frames(config.integer("chunk_length", 30, 1, 600) * sample_rate / hop),
      fft_size_(config.integer("n_fft", 400, 2, sample_rate / 2)) {
  for (const char* name : {"dither", "padding_value"}) {
    if (config.fraction(name, 0) != 0) config.refuse(name);
  }
  const std::int64_t bins = config.integer("feature_size", 80, 1, 1024), terms = fft_size_ / 2 + 1;
  const auto highest_term = static_cast<double>(sample_rate) / 2;
  filters_ = asarray(mel_filters(bins, terms, highest_term), {bins, terms}, {.device = device});
  std::vector<double> hann(fft_size_);
  for (std::int64_t i = 0; i < fft_size_; ++i)
    hann[i] = std::pow(std::sin(std::numbers::pi * static_cast<double>(i) / static_cast<double>(fft_size_)), 2);
  taper_ = asarray(hann, {float32, device});
}

Tensor LogMel::operator()(std::span<const float> samples) const {
  const Autocast off(std::nullopt);
  const std::int64_t length = std::max(std::ssize(samples), window_frames * hop), frames = length / hop;
  // A window at a time, so that one plan serves any length in bounded memory.
  Tensors windows;
  std::vector<float> part((window_frames - 1) * hop + fft_size_);
  for (std::int64_t first = 0; first < frames; first += window_frames) {
    for (std::int64_t at = first * hop - fft_size_ / 2; float& sample : part) {
      const std::int64_t mirrored = at < length ? std::abs(at) : 2 * (length - 1) - at;
      sample = mirrored >= 0 && mirrored < std::ssize(samples) ? samples[mirrored] : 0;
      ++at;
    }
    windows.push_back([&] {
      const Tensor spectra = fft::rfft(unfold(asarray(part, {.device = taper_.device()}), 0, fft_size_, hop) * taper_);
      return log10(maximum(linear(filters_, square(real(spectra)) + square(imag(spectra))), 1e-10));
    }());
    eval();
  }
  const Tensor logs = concat(windows, 1)[{Slice{}, Slice{0, frames}}];
  return (maximum(logs, max(logs) - 8) + 4) / 4;
}

}  // namespace frit::models
