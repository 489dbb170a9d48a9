#pragma once

#include <atomic>

namespace frit::distributed {

// Whether the ranks drew random numbers from seeds of their own before they met, and have shared no weights since.
std::atomic<bool>& ranks_drew_apart();

}  // namespace frit::distributed
