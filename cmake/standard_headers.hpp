// Precompiled, since parsing these is half of the time that a typical source file takes. Larger headers, such as
// <chrono> and <filesystem>, cost every file more in instantiations than they save.
#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cmath>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <numeric>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>
