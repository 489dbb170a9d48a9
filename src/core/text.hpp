#pragma once

#include <string>
#include <string_view>
#include <type_traits>

#include "frit/device.hpp"
#include "frit/dtype.hpp"
#include "frit/error.hpp"
#include "frit/shape.hpp"

namespace frit {

void append_text(std::string& out, std::string_view part);
void append_text(std::string& out, const Shape& shape);
void append_text(std::string& out, DType dtype);
void append_integer(std::string& out, std::int64_t value);
void append_real(std::string& out, double value);

template <class T>
void append_part(std::string& out, const T& part) {
  if constexpr (std::is_integral_v<T>) {
    append_integer(out, static_cast<std::int64_t>(part));
  } else if constexpr (std::is_floating_point_v<T>) {
    append_real(out, part);
  } else if constexpr (std::is_same_v<T, Device>) {
    out += to_string(part);
  } else {
    append_text(out, part);
  }
}

// Joins strings, numbers, shapes, dtypes and devices.
template <class... Parts>
std::string text(const Parts&... parts) {
  std::string out;
  (append_part(out, parts), ...);
  return out;
}

template <class Kind, class... Parts>
[[noreturn]] void fail(const Parts&... parts) {
  throw Kind(text(parts...));
}

// Appends `item` to a list with `separator` between its items.
void append_item(std::string& list, std::string_view item, std::string_view separator = ", ");

}  // namespace frit
