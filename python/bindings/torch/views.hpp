#pragma once

#include <cstdint>
#include <functional>

namespace frit::aten {

// `address_of` finds a function in PyTorch's libraries, or gives 0.
void register_views(const std::function<std::uintptr_t(const char*)>& address_of);

}  // namespace frit::aten
