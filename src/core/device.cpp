#include "frit/device.hpp"

#include <algorithm>
#include <array>
#include <charconv>

#include "core/text.hpp"

namespace frit {
namespace {

constexpr std::array<std::string_view, 4> kind_names{"cpu", "cuda", "webgpu", "vulkan"};
thread_local Device thread_default;

}  // namespace

Device::Device(DeviceKind kind, int index) : kind_(kind), index_(static_cast<std::uint8_t>(index)) {
  if (index < 0 || index > (is_cpu() ? 0 : 255)) {
    fail<DeviceError>("there is no device ", kind_names[static_cast<std::size_t>(kind)], ":", index);
  }
}

Device::Device(std::string_view name) {
  const std::size_t colon = name.find(':');
  const auto kind = std::ranges::find(kind_names, name.substr(0, colon)) - kind_names.begin();
  bool valid = kind < std::ssize(kind_names);
  int index = 0;
  if (valid && colon != std::string_view::npos) {
    const char* end = name.data() + name.size();
    const auto parsed = std::from_chars(name.data() + colon + 1, end, index);
    valid = parsed.ec == std::errc() && parsed.ptr == end;
  }
  if (!valid) fail<DeviceError>("unknown device '", name, "'; write cpu, cuda[:N], vulkan[:N] or webgpu[:N]");
  *this = Device(static_cast<DeviceKind>(kind), index);
}

std::string to_string(Device device) {
  const std::string_view kind = kind_names[static_cast<std::size_t>(device.kind())];
  return device.is_cpu() ? std::string(kind) : text(kind, ":", device.index());
}

Device default_device() { return thread_default; }

void set_default_device(Device device) { thread_default = device; }

}  // namespace frit
