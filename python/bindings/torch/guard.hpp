#pragma once

#include <cstdint>
#include <functional>

namespace frit::aten {

// Has the device's guard, which must have been registered from Python, answer without entering Python. It does nothing
// where PyTorch's C++ interface is not the known one.
void make_guard_native(const std::function<std::uintptr_t(const char*)>& address_of);

}  // namespace frit::aten
