#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "frit/device.hpp"

namespace frit {

namespace plan {
struct Timeline;
}

struct KernelTime {
  std::string name;  ///< The operations in the kernel, and its size.
  Device device;
  std::int64_t calls = 0;
  double seconds = 0;  ///< Of all calls, on the device.
};

/// The kernels that one thread runs between `start` and `stop`. They run one at a time meanwhile, and each plan is
/// waited for.
class FRIT_API Profile {
 public:
  Profile();
  Profile(Profile&&) noexcept;
  Profile& operator=(Profile&&) = delete;
  ~Profile();

  /// Both first run what this thread has recorded. Call them, and destroy a running profile, on one thread.
  void start();
  void stop();

  /// The kernels by name, the costliest first.
  [[nodiscard]] std::vector<KernelTime> kernels() const;
  /// The first `rows` of `kernels()`, and the total, as text.
  [[nodiscard]] std::string table(std::size_t rows = 30) const;
  /// Writes a JSON trace that Perfetto opens.
  void save_trace(const std::filesystem::path& path) const;

 private:
  std::unique_ptr<plan::Timeline> timeline_;
};

/// Profiles `work`.
FRIT_API Profile profile(const std::function<void()>& work);

}  // namespace frit
