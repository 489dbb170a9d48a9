#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "kernel/primitive.hpp"

// The interpreter's routines, each over a whole tile and chosen for this processor's vector unit.
namespace frit::cpu {

// Registers are read and written in whole blocks of this many elements.
inline constexpr std::int64_t block = 16;

struct MapArgs {
  void* out = nullptr;
  std::array<const void*, 3> in{};
  // Position i reads in[k][i & mask[k]]: 0 repeats the first block, all ones walks on.
  std::array<std::size_t, 3> mask{};
  std::size_t count = 0;
};
using MapFunction = void (*)(const MapArgs&);

// `dtype` is that of the operands, and wide. Truth values are int32.
MapFunction primitive_function(kernel::Prim prim, DType dtype);
// From a wide dtype to another, or to the same one rounded to a narrow `to`.
MapFunction cast_function(DType from, DType to);
// Between a narrow dtype as it is stored and its wide form.
MapFunction unpack_function(DType narrow);
MapFunction pack_function(DType narrow);

// Steps, in elements, to the next row and the next column of a tile.
struct Pitch {
  std::int64_t row = 0;
  std::int64_t column = 0;
};

struct CopyArgs {
  void* to;
  Pitch to_pitch;
  const void* from;
  Pitch from_pitch;
  std::int64_t rows;
  std::int64_t columns;
};
using CopyFunction = void (*)(const CopyArgs&);

CopyFunction copy_function(std::size_t item_size);

struct ReducedTile {
  const void* items;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t ahead;  // How many items further on the next tile is likely to be.
};

// Totals take at most 8 bytes each; sums of floats are kept as doubles between tiles.
struct Reducer {
  void (*start)(void* totals, std::int64_t count, Scalar identity);
  void (*add_rows)(void* totals, const ReducedTile& tile, Scalar identity);
  void (*add_columns)(void* totals, const ReducedTile& tile, Scalar identity);
  void (*merge)(void* totals, const void* others, std::int64_t count);
  void (*finish)(void* out, const void* totals, std::int64_t count);
};

Reducer reducer(kernel::Prim prim, DType dtype);

// The name of the vector instruction set in use.
const char* vector_target();

}  // namespace frit::cpu
