#pragma once

#include <span>

#include "frit/tensor.hpp"
#include "llm/models/config.hpp"

namespace frit::models {

// Whisper's spectrogram, with the settings of preprocessor_config.json.
class LogMel {
 public:
  LogMel(const Config& config, Device device);

  // [bins, frames] on the device. A sound that is shorter than a window is padded with silence.
  [[nodiscard]] Tensor operator()(std::span<const float> samples) const;

  std::int64_t sample_rate, hop, window_frames;

 private:
  std::int64_t fft_size_;
  Tensor taper_, filters_;
};

}  // namespace frit::models
