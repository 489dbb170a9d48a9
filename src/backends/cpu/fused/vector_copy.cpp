#include <array>
#include <cstdlib>
#include <cstring>

#include "backends/cpu/fused/vector_ops.hpp"
#include "backends/cpu/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/fused/vector_copy.cpp"
#include <hwy/foreach_target.h>
// Highway itself has to come after foreach_target.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
HWY_INLINE void copy_one_by_one(T* to, Pitch to_pitch, const T* from, Pitch from_pitch, std::int64_t rows,
                                std::int64_t columns) {
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t column = 0; column < columns; ++column) {
      std::memcpy(to + row * to_pitch.row + column * to_pitch.column,
                  from + row * from_pitch.row + column * from_pitch.column, sizeof(T));
    }
  }
}

// Transposes a square of as many vectors as each has lanes, by interleaving the two halves log2(lanes) times.
template <class D, class T>
HWY_INLINE void transpose_square(D d, T* to, std::int64_t to_pitch, const T* from, std::int64_t from_pitch) {
  constexpr std::int64_t side = hn::MaxLanes(D());
  std::array<hn::Vec<D>, side> lines;
  HWY_UNROLL(16)
  for (std::int64_t i = 0; i < side; ++i) lines[i] = hn::LoadU(d, from + i * from_pitch);
  HWY_UNROLL(4)
  for (std::int64_t done = 1; done < side; done *= 2) {
    std::array<hn::Vec<D>, side> mixed;
    HWY_UNROLL(8)
    for (std::int64_t i = 0; i < side / 2; ++i) {
      mixed[2 * i] = hn::InterleaveWholeLower(d, lines[i], lines[i + side / 2]);
      mixed[2 * i + 1] = hn::InterleaveWholeUpper(d, lines[i], lines[i + side / 2]);
    }
    lines = mixed;
  }
  HWY_UNROLL(16)
  for (std::int64_t i = 0; i < side; ++i) hn::StoreU(lines[i], d, to + i * to_pitch);
}

// to[row * to_pitch + column] = from[column * from_pitch + row]. The last squares overlap their neighbours.
template <class T, std::size_t most_lanes>
void transpose(T* to, std::int64_t to_pitch, const T* from, std::int64_t from_pitch, std::int64_t rows,
               std::int64_t columns) {
  const hn::CappedTag<T, most_lanes> d;
  constexpr std::int64_t side = hn::MaxLanes(d);
  if (rows >= side && columns >= side) {
    for (std::int64_t next_column = 0; next_column < columns; next_column += side) {
      for (std::int64_t next_row = 0; next_row < rows; next_row += side) {
        const std::int64_t row = HWY_MIN(next_row, rows - side);
        const std::int64_t column = HWY_MIN(next_column, columns - side);
        transpose_square(d, to + row * to_pitch + column, to_pitch, from + column * from_pitch + row, from_pitch);
      }
    }
  } else if constexpr (side > 4) {
    transpose<T, 4>(to, to_pitch, from, from_pitch, rows, columns);
  } else {
    copy_one_by_one(to, {to_pitch, 1}, from, {1, from_pitch}, rows, columns);
  }
}

template <class T>
HWY_INLINE void copy_rows(T* to, std::int64_t to_pitch, const T* from, Pitch from_pitch, std::int64_t rows,
                          std::int64_t columns) {
  const hn::ScalableTag<T> d;
  const auto lanes = static_cast<std::int64_t>(hn::Lanes(d));
  for (std::int64_t row = 0; row < rows; ++row) {
    T* target = to + row * to_pitch;
    const T* source = from + row * from_pitch.row;
    std::int64_t i = 0;
    if (from_pitch.column == 0) {
      T item;
      std::memcpy(&item, source, sizeof(T));
      const auto repeated = hn::Set(d, item);
      for (; i + lanes <= columns; i += lanes) hn::StoreU(repeated, d, target + i);
      if (i < columns) hn::StoreN(repeated, d, target + i, columns - i);
    } else if (from_pitch.column == -1) {
      for (; i + lanes <= columns; i += lanes)
        hn::StoreU(hn::Reverse(d, hn::LoadU(d, source - i - (lanes - 1))), d, target + i);
      for (; i < columns; ++i) std::memcpy(target + i, source - i, sizeof(T));
    } else {
      for (; i + lanes <= columns; i += lanes) hn::StoreU(hn::LoadU(d, source + i), d, target + i);
      if (i < columns) hn::StoreN(hn::LoadN(d, source + i, columns - i), d, target + i, columns - i);
    }
  }
}

template <class T>
void copy_tile(const CopyArgs& args) {
  auto [to_bytes, to_pitch, from_bytes, from_pitch, rows, columns] = args;
  T* to = static_cast<T*>(to_bytes);
  const T* from = static_cast<const T*>(from_bytes);
  if (to_pitch.row == columns * to_pitch.column && from_pitch.row == columns * from_pitch.column) {
    columns *= rows;
    rows = 1;
  }
  if (to_pitch.column == 1 && std::abs(from_pitch.column) <= 1) {
    copy_rows(to, to_pitch.row, from, from_pitch, rows, columns);
  } else if (to_pitch.column == 1 && from_pitch.row == 1) {
    transpose<T, 16>(to, to_pitch.row, from, from_pitch.column, rows, columns);
  } else if (to_pitch.row == 1 && from_pitch.column == 1) {
    transpose<T, 16>(to, to_pitch.column, from, from_pitch.row, columns, rows);  // NOLINT(*-suspicious-call-argument)
  } else {
    copy_one_by_one(to, to_pitch, from, from_pitch, rows, columns);
  }
}

CopyFunction find_copy(std::size_t item_size) {
  switch (item_size) {
    case 1: return copy_tile<std::uint8_t>;
    case 2: return copy_tile<std::uint16_t>;
    case 4: return copy_tile<std::uint32_t>;
    default: return copy_tile<std::uint64_t>;
  }
}

}  // namespace
}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {

HWY_EXPORT(find_copy);

CopyFunction copy_function(std::size_t item_size) { return HWY_DYNAMIC_DISPATCH(find_copy)(item_size); }

}  // namespace frit::cpu
#endif
