// Autograd asks a device's guard for the present device and stream several times for each node. A guard that is
// registered from Python takes the GIL each time and polls for signals, inside `noexcept` functions, so Ctrl-C would
// abort the process. Its answers are constants, so its table of virtual functions is replaced by one that gives them.
#include "guard.hpp"

#include <algorithm>
#include <array>
#include <bit>

namespace frit::aten {
namespace {

constexpr std::int8_t private_use = 20;  // In `c10::DeviceType`.

// As `c10::Device` and `c10::Stream`.
struct Device {
  std::int8_t type = private_use;
  std::int8_t index = 0;
};
struct Stream {
  Device device;
  std::int64_t id = 0;
};

// The Itanium ABI leaves arguments to the caller, so a function may ignore them.
template <class Answer>
Answer constant() {
  return {};
}
std::int8_t type() { return private_use; }

// The places of functions in `c10::impl::DeviceGuardImplInterface`.
enum Slot : std::uint8_t { Type, ExchangeDevice, GetDevice, GetStream = 5, GetNewStream = 8, ExchangeStream };
constexpr int header_words = 2;  // The offset to the whole object, and its `type_info`.
constexpr int most_slots = 32;

}  // namespace

void make_guard_native(const std::function<std::uintptr_t(const char*)>& address_of) {
  using Word = std::uintptr_t;
  struct Guard {
    const Word* slots;
  };
  // Other ABIs spell the name differently.
  auto* const* const guards = std::bit_cast<Guard**>(address_of("_ZN3c104impl26device_guard_impl_registryE"));
  if (guards == nullptr || guards[private_use] == nullptr) return;
  Guard& guard = *guards[private_use];
  static std::array<Word, header_words + most_slots> table;
  std::copy_n(guard.slots - header_words, table.size(), table.begin());
  Word* const slots = &table[header_words];
  slots[Type] = std::bit_cast<Word>(&type);
  slots[ExchangeDevice] = slots[GetDevice] = std::bit_cast<Word>(&constant<Device>);
  slots[GetStream] = slots[GetNewStream] = slots[ExchangeStream] = std::bit_cast<Word>(&constant<Stream>);
  guard.slots = slots;
}

}  // namespace frit::aten
