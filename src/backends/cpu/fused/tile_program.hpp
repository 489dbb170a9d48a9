#pragma once

#include <array>
#include <vector>

#include "backends/cpu/fused/vector_ops.hpp"
#include "kernel/launch.hpp"

namespace frit::cpu {

// How a domain is cut into two-dimensional tiles that stay in the cache. In a reduction one of the tile's axes is
// kept and the other is reduced.
struct Tiling {
  Shape step;  // A tile's extent along each axis.
  std::size_t column_axis = 0;
  std::size_t row_axis = 0;  // The same as `column_axis` if the domain has one axis.
  bool keeps_columns = false;
  std::int64_t parallel_tiles = 1;  // Over the kept axes.
  std::int64_t serial_tiles = 1;    // Over the reduced axes.
  std::int64_t splits = 1;          // Parts of a row that are reduced apart. Threads have no say, so sums repeat.
  std::int64_t bands = 1;           // Likewise, runs of parallel tiles whose side sums are added up apart.

  [[nodiscard]] std::size_t kept_axis() const { return keeps_columns ? column_axis : row_axis; }
};

// What a launch combines its updates with, if it is a scatter.
const kernel::Operand* scatter_target(const kernel::Launch& launch);

// The axes of a tile along which a register has values. What is the same along an axis is computed once for it.
struct Extent {
  bool rows = true;
  bool columns = true;

  [[nodiscard]] std::size_t number() const { return (rows ? 2 : 0) + (columns ? 1 : 0); }
  friend Extent operator|(Extent a, Extent b) { return {a.rows || b.rows, a.columns || b.columns}; }
  friend bool operator==(Extent, Extent) = default;
};

// One call of a vector routine. Its result is the register with its own number.
struct TileOp {
  enum class Kind : std::uint8_t {
    Constant,
    Positions,
    Read,
    Gather,
    Map,
    Choose,  // Its first input where its instruction, which is an `Inside`, holds. Elsewhere its second.
    Check,
    Expand,  // From a row's value or a uniform one.
    Spread,  // From elements of a smaller extent.
    Accumulate,
    Finish,
    Write,
    StoreAt,
    CombineAt,
    SideSum,
  };
  Kind kind = Kind::Map;
  kernel::Level level = kernel::Level::Uniform;  // A uniform register holds one block.
  Extent extent;
  std::array<int, 3> in{-1, -1, -1};
  int instruction = -1;
  std::size_t item_size = 4;
  // A read or a map may use contiguous memory as its register: its operand's, or that of the write after it. An
  // expansion fills only one block.
  bool direct = false;
  bool is_unchanged = false;  // For a read: the kernel does not write the buffer.
  MapFunction map = nullptr;
  CopyFunction copy = nullptr;
  Reducer reducer{};
  std::size_t offset = 0;  // Of its register in the thread's scratch memory.
};

// The last kept axis may be two of the launch's axes joined. It is then made of lines.
struct Lines {
  std::int64_t length = 0;
  std::vector<std::int64_t> jumps;  // By operand: what each new line adds to its position, beyond its strides.
};

// A launch, translated for the interpreter.
struct TileProgram {
  struct Pass {
    std::vector<int> before;  // Once for each tile of rows.
    std::vector<int> body;    // For each tile of elements.
    std::vector<int> totals;  // The accumulating ops among the body.
  };

  explicit TileProgram(kernel::Launch source);

  kernel::Launch launch;
  Lines lines;
  Tiling tiling;
  std::vector<TileOp> ops;
  std::vector<int> setup;  // Once for each thread.
  std::vector<Pass> passes;
  std::vector<int> after;
  std::vector<int> side_sums;  // Ops. Each has its place in this list as its `offset`.
  std::size_t scratch_bytes = 0;
};

}  // namespace frit::cpu
