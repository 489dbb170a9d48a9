#pragma once

#include <bit>
#include <boost/pfr/core.hpp>
#include <concepts>
#include <cstdint>
#include <iterator>
#include <optional>
#include <type_traits>

// An operation's attributes are a plain struct. Nodes, plan keys and traces hold them as a list of integers.
// A field may be an integer, an enum, a double, an optional, a growable list or another struct.
namespace frit {

template <class T>
concept AttributeList = requires(T& list) { list.push_back(*list.begin()); };

template <class T>
concept OptionalAttribute = std::same_as<T, std::optional<typename T::value_type>>;

template <class T, class Integers>
void encode_attributes(const T& value, Integers& out) {
  if constexpr (std::integral<T> || std::is_enum_v<T>) {
    out.push_back(static_cast<std::int64_t>(value));
  } else if constexpr (std::same_as<T, double>) {
    out.push_back(std::bit_cast<std::int64_t>(value));
  } else if constexpr (OptionalAttribute<T>) {
    out.push_back(value.has_value() ? 1 : 0);
    if (value) encode_attributes(*value, out);
  } else if constexpr (AttributeList<T>) {
    out.push_back(std::ssize(value));
    for (const auto& item : value) encode_attributes(item, out);
  } else {
    boost::pfr::for_each_field(value, [&](const auto& field) { encode_attributes(field, out); });
  }
}

// Advances `next`. The list may hold symbolic numbers: a field of their type takes one as it is, and for any other
// field `to_integer` converts it.
template <class T, class Iterator, class ToInteger>
void decode_attributes(T& value, Iterator& next, const ToInteger& to_integer) {
  if constexpr (std::same_as<T, std::iter_value_t<Iterator>>) {
    value = *next++;
  } else if constexpr (std::integral<T> || std::is_enum_v<T>) {
    value = static_cast<T>(to_integer(*next++));
  } else if constexpr (std::same_as<T, double>) {
    value = std::bit_cast<double>(to_integer(*next++));
  } else if constexpr (OptionalAttribute<T>) {
    value.reset();
    if (to_integer(*next++) != 0) decode_attributes(value.emplace(), next, to_integer);
  } else if constexpr (AttributeList<T>) {
    value = {};
    for (std::int64_t left = to_integer(*next++); left > 0; --left) {
      std::remove_cvref_t<decltype(*value.begin())> item{};
      decode_attributes(item, next, to_integer);
      value.push_back(std::move(item));
    }
  } else {
    boost::pfr::for_each_field(value, [&](auto& field) { decode_attributes(field, next, to_integer); });
  }
}

template <class T>
T decoded_attributes(const std::int64_t* integers) {
  T value{};
  decode_attributes(value, integers, [](std::int64_t number) { return number; });
  return value;
}

}  // namespace frit
