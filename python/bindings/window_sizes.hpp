#pragma once

#include <frit/ops.hpp>

// From one number for each axis.
template <class Size>
Size size_from(const frit::Shape& sizes) {
  if constexpr (std::is_same_v<Size, frit::Size3d>) {
    return {sizes[0], sizes[1], sizes[2]};
  } else if constexpr (std::is_same_v<Size, frit::Size2d>) {
    return {sizes[0], sizes[1]};
  } else {
    return sizes[0];
  }
}

// From "same" or "valid", and the padding before and after each axis.
template <std::size_t axes>
frit::Padding<axes> padding_from(const std::string& name, const frit::Shape& sides) {
  frit::Padding<axes> padding = name.c_str();
  for (std::size_t i = 0; i < axes; ++i) padding.sides[i] = {sides[2 * i], sides[2 * i + 1]};
  return padding;
}
