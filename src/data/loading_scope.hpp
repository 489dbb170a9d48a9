#pragma once

#include <utility>

#include "frit/autocast.hpp"
#include "frit/autograd.hpp"
#include "frit/settings.hpp"
#include "random/generator.hpp"

namespace frit::data {

// Gives a dataset, a sampler or a collate function the same settings on every thread, the caller's too.
class LoadingScope {
 public:
  explicit LoadingScope(std::uint64_t seed) : generator_(seed) {
    set_default_device(Device());
    set_autocast_dtype(std::nullopt);
    set_num_threads(1);
  }
  LoadingScope(const LoadingScope&) = delete;
  LoadingScope& operator=(const LoadingScope&) = delete;
  ~LoadingScope() {
    set_default_device(device_);
    set_autocast_dtype(autocast_);
    set_num_threads(threads_);
    active = was_active_;
  }

  [[nodiscard]] static bool is_active() { return active; }

 private:
  static inline thread_local bool active = false;

  random::Generator generator_;
  random::StandIn stand_in_{generator_};
  NoGrad no_grad_;
  Device device_ = default_device();
  std::optional<DType> autocast_ = autocast_dtype();
  int threads_ = num_threads();
  bool was_active_ = std::exchange(active, true);
};

}  // namespace frit::data
