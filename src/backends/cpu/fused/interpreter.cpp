#include "backends/cpu/fused/interpreter.hpp"

#include <hwy/cache_control.h>

#include <algorithm>
#include <cstring>
#include <memory>

#include "backends/cpu/fused/clipping.hpp"
#include "backends/cpu/fused/scalar_ops.hpp"
#include "backends/cpu/threads.hpp"
#include "core/dtype.hpp"

namespace frit::cpu {
namespace {

using kernel::Code;
using kernel::Instruction;
using kernel::Level;
using kernel::Operand;
using Kind = TileOp::Kind;

struct alignas(64) CacheLine {
  std::array<std::byte, 64> bytes;
};

std::byte* thread_scratch(std::size_t bytes) {
  thread_local std::vector<CacheLine> scratch;
  if (scratch.size() * sizeof(CacheLine) < bytes) scratch.resize(bytes / sizeof(CacheLine) + 1);
  return reinterpret_cast<std::byte*>(scratch.data());
}

std::int64_t totals_bytes(const TileProgram& program) { return 8 * program.tiling.step[program.tiling.kept_axis()]; }

// One band's totals of one side sum, in the order of the reduced axes.
double* side_totals(const TileProgram& program, const Bindings& bindings, std::int64_t band, const TileOp& sum) {
  const std::int64_t number = band * std::ssize(program.side_sums) + static_cast<std::int64_t>(sum.offset);
  return reinterpret_cast<double*>(bindings.workspace) + number * program.launch.row_length();
}

// One thread's walk over tiles.
class Walker {
 public:
  Walker(const TileProgram& program, const Bindings& bindings)
      : program_(program),
        launch_(program.launch),
        tiling_(program.tiling),
        bindings_(bindings),
        scratch_(thread_scratch(program.scratch_bytes)),
        registers_(program.ops.size(), nullptr),
        at_(launch_.domain.size(), 0) {
    run(program.setup);
  }

  void walk(std::int64_t begin, std::int64_t end) {
    seek(begin, 0, launch_.kept);
    for (std::int64_t tile = begin; tile < end; ++tile, advance(0, launch_.kept)) {
      for (const TileProgram::Pass& pass : program_.passes) run_pass(pass, 0, tiling_.serial_tiles);
      run(program_.after);
    }
  }

  void walk_band(std::int64_t band) {
    band_ = band;
    for (const int sum : program_.side_sums)
      std::fill_n(side_totals(program_, bindings_, band, program_.ops[sum]), launch_.row_length(), 0);
    walk(tiling_.parallel_tiles * band / tiling_.bands, tiling_.parallel_tiles * (band + 1) / tiling_.bands);
  }

  // Reduces one part of a tile of rows, and leaves its totals in the workspace.
  void reduce_part(std::int64_t tile, std::int64_t part) {
    const TileProgram::Pass& pass = program_.passes[0];
    seek(tile, 0, launch_.kept);
    run_pass(pass, tiling_.serial_tiles * part / tiling_.splits, tiling_.serial_tiles * (part + 1) / tiling_.splits);
    for (std::size_t i = 0; i < pass.totals.size(); ++i) {
      std::memcpy(saved_totals(tile, part, i), own_register(pass.totals[i]), totals_bytes(program_));
    }
  }

  void merge_parts(std::int64_t tile) {
    const TileProgram::Pass& pass = program_.passes[0];
    seek(tile, 0, launch_.kept);
    run_pass(pass, 0, 0);
    for (std::size_t i = 0; i < pass.totals.size(); ++i) {
      for (std::int64_t part = 0; part < tiling_.splits; ++part) {
        program_.ops[pass.totals[i]].reducer.merge(own_register(pass.totals[i]), saved_totals(tile, part, i),
                                                   span(tiling_.kept_axis()));
      }
    }
    run(program_.after);
  }

 private:
  // The part of the current tile that an op covers, and how an operand is laid out over it.
  struct Area {
    std::int64_t rows;
    std::int64_t columns;
    [[nodiscard]] std::int64_t count() const { return rows * columns; }
    [[nodiscard]] Pitch packed() const { return {columns, 1}; }
    [[nodiscard]] Area within(Extent extent) const { return {extent.rows ? rows : 1, extent.columns ? columns : 1}; }
    [[nodiscard]] bool is_contiguous(Pitch pitch) const {
      return pitch.column == 1 && (rows == 1 || pitch.row == columns);
    }
    [[nodiscard]] bool is_whole_blocks(Pitch pitch) const { return is_contiguous(pitch) && count() % block == 0; }
  };

  void seek(std::int64_t tile, std::size_t first, std::size_t end) {
    for (std::size_t axis = end; axis-- > first;) {
      const std::int64_t tiles = ceil_div(launch_.domain[axis], tiling_.step[axis]);
      at_[axis] = tile % tiles * tiling_.step[axis];
      tile /= tiles;
    }
  }

  void advance(std::size_t first, std::size_t end) {
    for (std::size_t axis = end; axis-- > first;) {
      at_[axis] += tiling_.step[axis];
      if (at_[axis] < launch_.domain[axis]) return;
      at_[axis] = 0;
    }
  }

  void run_pass(const TileProgram::Pass& pass, std::int64_t begin, std::int64_t end) {
    run(pass.before);
    for (const int total : pass.totals) {
      program_.ops[total].reducer.start(own_register(total), span(tiling_.kept_axis()),
                                        identity_of(program_.ops[total]));
    }
    seek(begin, launch_.kept, at_.size());
    for (std::int64_t tile = begin; tile < end; ++tile, advance(launch_.kept, at_.size())) run(pass.body);
  }

  [[nodiscard]] std::byte* saved_totals(std::int64_t tile, std::int64_t part, std::size_t total) const {
    const auto totals = std::ssize(program_.passes[0].totals);
    return bindings_.workspace +
           ((tile * tiling_.splits + part) * totals + static_cast<std::int64_t>(total)) * totals_bytes(program_);
  }

  [[nodiscard]] std::int64_t span(std::size_t axis) const {
    return std::min(tiling_.step[axis], launch_.domain[axis] - at_[axis]);
  }
  [[nodiscard]] std::byte* own_register(int op) const { return scratch_ + program_.ops[op].offset; }
  [[nodiscard]] const Instruction& instruction_of(const TileOp& op) const { return launch_.program[op.instruction]; }
  [[nodiscard]] const Operand& operand_of(const TileOp& op) const { return launch_.operands[instruction_of(op).ref]; }
  [[nodiscard]] Scalar identity_of(const TileOp& op) const {
    return identity(instruction_of(op).prim, instruction_of(op).dtype);
  }

  [[nodiscard]] std::size_t mask_of(int source) const {
    const TileOp& op = program_.ops[source];
    return op.level == Level::Uniform || (op.kind == Kind::Expand && op.direct) ? 0 : ~std::size_t{0};
  }

  // How a register is read over an area that may be larger than its own.
  [[nodiscard]] Pitch pitch_of(int source, Area area) const {
    if (mask_of(source) == 0) return {};
    const Extent extent = program_.ops[source].extent;
    return {extent.rows ? area.within(extent).columns : 0, extent.columns ? 1 : 0};
  }

  [[nodiscard]] Area area_of(Level level) const {
    if (level == Level::Uniform) return {1, block};
    if (level == Level::Row) return {1, span(tiling_.kept_axis())};
    return {tiling_.row_axis == tiling_.column_axis ? 1 : span(tiling_.row_axis), span(tiling_.column_axis)};
  }

  struct Access {
    std::byte* address;
    Pitch pitch;
    std::int64_t position;
  };

  [[nodiscard]] Access access(const TileOp& op) const {
    const Instruction& instruction = instruction_of(op);
    const Operand& operand = launch_.operands[instruction.ref];
    Access result{.pitch = {operand.strides[tiling_.row_axis],
                            operand.strides[op.level == Level::Row ? tiling_.kept_axis() : tiling_.column_axis]}};
    for (std::size_t axis = 0; axis < at_.size(); ++axis) result.position += at_[axis] * operand.strides[axis];
    if (instruction.code == Code::Index || instruction.code == Code::Inside) return result;
    std::byte* base =
        instruction.code == Code::AnchorResult ? bindings_.anchor_results[operand.buffer] : bindings_.address(operand);
    result.address = base + result.position * static_cast<std::int64_t>(op.item_size);
    return result;
  }

  // Calls `visit(i, position)` for the tile's elements, with their positions relative to the first.
  template <class Visit>
  static void for_each_element(Area area, Pitch pitch, Visit visit) {
    for (std::int64_t row = 0; row < area.rows; ++row) {
      for (std::int64_t column = 0; column < area.columns; ++column)
        visit(row * area.columns + column, row * pitch.row + column * pitch.column);
    }
  }

  template <class T>
  [[nodiscard]] auto reader(int source) const {
    return [items = reinterpret_cast<const T*>(registers_[source]), mask = mask_of(source)](std::int64_t i) {
      return items[i & mask];
    };
  }

  void run(const std::vector<int>& list) {
    if (list.empty()) return;
    const Area area = area_of(program_.ops[list[0]].level);
    for (const int index : list) {
      const TileOp& op = program_.ops[index];
      registers_[index] = run(op, area.within(op.extent), own_register(index));
    }
  }

  // Returns where the op's result is.
  std::byte* run(const TileOp& op, Area area, std::byte* out) {
    switch (op.kind) {
      case Kind::Map: return map(op, area, out);
      case Kind::Read: return read(op, area, out);
      case Kind::Choose: return choose(op, area, out);
      case Kind::Write: write(op, area); break;
      case Kind::Constant: fill_constant(instruction_of(op), out); break;
      case Kind::Expand: expand(op, area, out); break;
      case Kind::Spread:
        op.copy({out, area.packed(), registers_[op.in[0]], pitch_of(op.in[0], area), area.rows, area.columns});
        break;
      case Kind::Gather: gather(op, area, out); break;
      case Kind::StoreAt: store_at(op, area); break;
      case Kind::CombineAt: combine_at(op, area); break;
      case Kind::SideSum: add_to_side_sum(op, area); break;
      case Kind::Check: check(op, area, reinterpret_cast<std::int64_t*>(out)); break;
      case Kind::Finish: program_.ops[op.in[0]].reducer.finish(out, own_register(op.in[0]), area.columns); break;
      case Kind::Accumulate: accumulate(op, area, out); break;
      case Kind::Positions: {
        const Access from = access(op);
        auto* positions = reinterpret_cast<std::int64_t*>(out);
        for_each_element(area, from.pitch, [&](std::int64_t i, std::int64_t at) { positions[i] = from.position + at; });
        break;
      }
    }
    return out;
  }

  std::byte* map(const TileOp& op, Area area, std::byte* out) const {
    if (op.direct) {
      const Access target = access(*(&op + 1));
      if (area.is_whole_blocks(target.pitch)) out = target.address;
    }
    MapArgs args{.out = out, .count = static_cast<std::size_t>(round_up(area.count(), block))};
    for (std::size_t k = 0; k < 3 && op.in[k] >= 0; ++k) {
      args.in[k] = registers_[op.in[k]];
      args.mask[k] = mask_of(op.in[k]);
    }
    op.map(args);
    return out;
  }

  // A tile that is read in place ends about where the processor's own prefetching stops, at a page.
  void accumulate(const TileOp& op, Area area, std::byte* totals) const {
    ReducedTile tile{registers_[op.in[0]], area.rows, area.columns, 0};
    if (const TileOp& source = program_.ops[op.in[0]];
        source.kind == Kind::Read && tile.items != own_register(op.in[0])) {
      const std::size_t axis = tiling_.serial_tiles > 1 ? at_.size() - 1 : tiling_.kept_axis();
      tile.ahead = launch_.operands[instruction_of(source).ref].strides[axis] * tiling_.step[axis];
    }
    (tiling_.keeps_columns ? op.reducer.add_columns : op.reducer.add_rows)(totals, tile, identity_of(op));
  }

  void add_to_side_sum(const TileOp& op, Area area) const {
    std::int64_t column = 0;
    for (std::size_t axis = launch_.kept; axis < at_.size(); ++axis) column = column * launch_.domain[axis] + at_[axis];
    (tiling_.keeps_columns ? op.reducer.add_rows : op.reducer.add_columns)(
        side_totals(program_, bindings_, band_, op) + column, {registers_[op.in[0]], area.rows, area.columns, 0}, 0);
  }

  std::byte* read(const TileOp& op, Area area, std::byte* out) const {
    const Access from = access(op);
    const Operand& operand = operand_of(op);
    if (operand.limit > 0) {
      if (const Clipping clipping = clipping_of(op, from, area); !clipping.is_all_inside()) {
        clipping.for_each_part([&](Rectangle part, bool is_inside) {
          if (is_inside) copy_part(op, part, out, area, from.address, from.pitch);
        });
        return out;
      }
    }
    if (op.direct && area.is_contiguous(from.pitch)) {
      if (area.count() % block == 0) return from.address;
      // The last block may run on into elements that no thread writes.
      const std::int64_t end = operand.offset.resolve(bindings_.params) + from.position + round_up(area.count(), block);
      if (op.is_unchanged && end * static_cast<std::int64_t>(op.item_size) <= operand.bytes) return from.address;
    }
    op.copy({out, area.packed(), from.address, from.pitch, area.rows, area.columns});
    return out;
  }

  [[nodiscard]] Clipping clipping_of(const TileOp& op, const Access& tile, Area area) const {
    const Operand& operand = operand_of(op);
    return {operand.offset.resolve(bindings_.params) + tile.position, tile.pitch, area.rows, area.columns,
            operand.limit};
  }

  static void copy_part(const TileOp& op, Rectangle part, std::byte* to, Area area, const std::byte* from,
                        Pitch pitch) {
    const auto size = static_cast<std::int64_t>(op.item_size);
    op.copy({to + (part.row * area.columns + part.column) * size, area.packed(),
             from + (part.row * pitch.row + part.column * pitch.column) * size, pitch, part.rows, part.columns});
  }

  std::byte* choose(const TileOp& op, Area area, std::byte* out) const {
    const Clipping whole = clipping_of(op, access(op), area);
    // A register could be reused before the choice has been read, but memory stays as it is.
    const int chosen = op.in[0];
    bool is_in_memory = program_.ops[chosen].kind == Kind::Read && program_.ops[chosen].is_unchanged &&
                        registers_[chosen] != own_register(chosen);
    for_each_line(op, whole,
                  [&](const Clipping& line, std::int64_t) { is_in_memory = is_in_memory && line.is_all_inside(); });
    if (is_in_memory) return registers_[chosen];
    for_each_line(op, whole, [&](const Clipping& line, std::int64_t column) {
      line.for_each_part([&](Rectangle part, bool is_inside) {
        const int source = op.in[is_inside ? 0 : 1];
        part.column += column;
        copy_part(op, part, out, area, registers_[source], pitch_of(source, area));
      });
    });
    return out;
  }

  // Calls `visit` with each line's share of a tile, and the column that it starts at.
  template <class Visit>
  void for_each_line(const TileOp& op, const Clipping& whole, Visit visit) const {
    const std::int64_t jump = program_.lines.jumps[instruction_of(op).ref];
    if (jump == 0) return visit(whole, 0);
    const std::int64_t first = at_[launch_.kept - 1];
    std::int64_t line = first / program_.lines.length;
    for (std::int64_t column = 0; column < whole.columns; ++line) {
      Clipping part = whole;
      part.first += column * whole.pitch.column + line * jump;
      part.columns = std::min(whole.columns, (line + 1) * program_.lines.length - first) - column;
      visit(part, column);
      column += part.columns;
    }
  }

  void write(const TileOp& op, Area area) const {
    const Access to = access(op);
    const std::byte* source = registers_[op.in[0]];
    if (source != to.address)
      op.copy(
          {to.address, to.pitch, source, mask_of(op.in[0]) == 0 ? Pitch{} : area.packed(), area.rows, area.columns});
  }

  void expand(const TileOp& op, Area area, std::byte* out) const {
    Pitch pitch = tiling_.keeps_columns ? Pitch{0, 1} : Pitch{1, 0};
    if (op.direct) area = {1, block};
    if (op.direct || mask_of(op.in[0]) == 0) pitch = {};
    op.copy({out, area.packed(), registers_[op.in[0]], pitch, area.rows, area.columns});
  }

  void fill_constant(const Instruction& instruction, std::byte* out) const {
    Scalar value = instruction.literal;
    if (instruction.code == Code::Param) value = bindings_.params[instruction.ref];
    if (instruction.code == Code::Fault) {
      const auto range = bindings_.params[instruction.ref].as<std::int64_t>();
      value = bindings_.faults->has_any(range & UINT32_MAX, range >> 32);
    }
    with_wide_type(instruction.dtype,
                   [&]<class T>(T) { std::fill_n(reinterpret_cast<T*>(out), block, value.as<T>()); });
  }

  void check(const TileOp& op, Area area, std::int64_t* out) const {
    const auto index = reader<std::uint64_t>(op.in[0]);
    const auto size = reader<std::uint64_t>(op.in[1]);
    const std::int64_t count = area.count();  // A copy, which the writes below cannot change.
    kernel::Fault fault{.check = static_cast<int>(reader<std::int64_t>(op.in[2])(0)), .size = -1};
    for (std::int64_t i = 0; i < count; ++i) {
      std::uint64_t place = index(i);
      if (place >= size(i)) [[unlikely]] {
        if (fault.size < 0) fault = {fault.check, static_cast<std::int64_t>(place), static_cast<std::int64_t>(size(i))};
        place = 0;
      }
      out[i] = static_cast<std::int64_t>(place);
    }
    if (fault.size >= 0) bindings_.faults->add(fault);
  }

  // The elements that a tile's indices name.
  struct Indexed {
    std::byte* first;
    Pitch pitch;
    const std::int64_t* index;
    Pitch index_pitch;
    std::int64_t step;

    [[nodiscard]] std::int64_t position(std::int64_t row, std::int64_t column) const {
      return row * pitch.row + column * pitch.column +
             index[row * index_pitch.row + column * index_pitch.column] * step;
    }
    [[nodiscard]] bool is_whole_rows() const { return index_pitch.column == 0 && pitch.column == 1; }
  };

  [[nodiscard]] Indexed indexed(const TileOp& op, int indices, Area area) const {
    const Access tile = access(op);
    return {tile.address, tile.pitch, reinterpret_cast<const std::int64_t*>(registers_[indices]),
            pitch_of(indices, area), launch_.operands[instruction_of(op).ref].step};
  }

  // Calls `visit(i, address)` with the element of type `T` that each point's index names.
  template <class T, class Visit>
  void for_each_indexed(const TileOp& op, int indices, Area area, Visit visit) const {
    constexpr std::int64_t ahead = 32;  // Enough misses in flight to hide the way to memory.
    const Indexed tile = indexed(op, indices, area);
    T* const first = reinterpret_cast<T*>(tile.first);
    if (tile.index_pitch.column != 0 && tile.index_pitch.row != 0) {
      const std::int64_t last = area.count() - 1;
      for_each_element(area, tile.pitch, [=](std::int64_t i, std::int64_t at) {
        hwy::Prefetch(first + at + tile.index[std::min(i + ahead, last)] * tile.step);
        visit(i, first + at + tile.index[i] * tile.step);
      });
      return;
    }
    // A position is now a row's part plus a column's.
    std::array<std::int64_t, 64> offsets;
    for (std::int64_t begin = 0; begin < area.columns; begin += std::ssize(offsets)) {
      const std::int64_t count = std::min(std::ssize(offsets), area.columns - begin);
      for (std::int64_t i = 0; i < count; ++i) offsets[i] = tile.position(0, begin + i) - tile.position(0, 0);
      for (std::int64_t row = 0; row < area.rows; ++row) {
        T* const line = first + tile.position(row, 0);
#pragma GCC unroll 4
        for (std::int64_t i = 0; i < count; ++i) visit(row * area.columns + begin + i, line + offsets[i]);
      }
    }
  }

  // Calls `visit` with a zero of an unsigned type that is as large as the op's elements.
  template <class Visit>
  static void with_item_type(const TileOp& op, Visit of_size) {
    switch (op.item_size) {
      case 1: of_size(std::uint8_t{}); break;
      case 2: of_size(std::uint16_t{}); break;
      case 4: of_size(std::uint32_t{}); break;
      default: of_size(std::uint64_t{}); break;
    }
  }

  void gather(const TileOp& op, Area area, std::byte* out) const {
    if (const Indexed tile = indexed(op, op.in[0], area); tile.is_whole_rows()) {
      const auto size = static_cast<std::int64_t>(op.item_size);
      for (std::int64_t row = 0; row < area.rows; ++row) hwy::Prefetch(tile.first + tile.position(row, 0) * size);
      for (std::int64_t row = 0; row < area.rows; ++row)
        std::memcpy(out + row * area.columns * size, tile.first + tile.position(row, 0) * size, area.columns * size);
      return;
    }
    with_item_type(op, [&]<class T>(T) {
      for_each_indexed<T>(op, op.in[0], area,
                          [out](std::int64_t i, const T* item) { std::memcpy(out + i * sizeof(T), item, sizeof(T)); });
    });
  }

  void store_at(const TileOp& op, Area area) const {
    const std::byte* updates = registers_[op.in[0]];
    const std::size_t mask = mask_of(op.in[0]);
    with_item_type(op, [&]<class T>(T) {
      for_each_indexed<T>(op, op.in[1], area, [=](std::int64_t i, T* item) {
        std::memcpy(item, updates + (i & mask) * sizeof(T), sizeof(T));
      });
    });
  }

  void combine_at(const TileOp& op, Area area) const {
    with_wide_type(instruction_of(op).dtype, [&]<class T>(T) {
      const auto update = reader<T>(op.in[0]);
      const Indexed tile = indexed(op, op.in[1], area);
      scalar::with_reduction<T>(instruction_of(op).prim, [&](auto combine) {
        if (!tile.is_whole_rows() || mask_of(op.in[0]) == 0) {
          for_each_indexed<T>(op, op.in[1], area, [=](std::int64_t i, T* item) { *item = combine(*item, update(i)); });
          return;
        }
        for (std::int64_t row = 0; row < area.rows; ++row) {
          T* const items = reinterpret_cast<T*>(tile.first) + tile.position(row, 0);
          const T* const updates = reinterpret_cast<const T*>(registers_[op.in[0]]) + row * area.columns;
#pragma omp simd
          for (std::int64_t column = 0; column < area.columns; ++column)
            items[column] = combine(items[column], updates[column]);
        }
      });
    });
  }

  const TileProgram& program_;
  const kernel::Launch& launch_;
  const Tiling& tiling_;
  const Bindings& bindings_;
  std::byte* scratch_;
  SmallVector<std::byte*, 64> registers_;
  Shape at_;  // The current tile's first point.
  std::int64_t band_ = 0;
};

std::int64_t copy_bytes(const Operand& target) { return round_up(target.bytes, sizeof(CacheLine)); }

// The first part of the updates goes to the target, and each other to a copy in the workspace that is then merged in.
template <class T, class Combine>
void scatter_in_parts(const TileProgram& program, const Bindings& bindings, int threads, Combine combine) {
  const Instruction& write = program.launch.program.back();
  const Operand& target = program.launch.operands[write.ref];
  const std::int64_t count = target.bytes / std::int64_t{sizeof(T)};
  // Of the two zeros, only the negative one changes nothing that it is added to.
  const T neutral = write.prim == kernel::Prim::Add ? static_cast<T>(-0.0) : identity(write.prim, write.dtype).as<T>();
  const auto items_of = [&](std::int64_t part) {
    return static_cast<T*>(part == 0 ? bindings.slots[target.buffer].handle
                                     : bindings.workspace + (part - 1) * copy_bytes(target));
  };
  parallel_for(program.tiling.splits, threads, [&](std::int64_t begin, std::int64_t end) {
    std::vector<kernel::Block> slots(bindings.slots.begin(), bindings.slots.end());
    Bindings own = bindings;
    own.slots = slots;
    for (std::int64_t part = begin; part < end; ++part) {
      if (part > 0) std::fill_n(items_of(part), count, neutral);
      slots[target.buffer].handle = items_of(part);
      Walker(program, own).reduce_part(0, part);
    }
  });
  parallel_for(count, threads, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t part = 1; part < program.tiling.splits; ++part)
      std::transform(items_of(0) + begin, items_of(0) + end, items_of(part) + begin, items_of(0) + begin, combine);
  });
}

constexpr std::int64_t finished_columns = 8 * block;

// Adds up the bands' totals of so many columns from `first`, and stores them.
void finish_side_sum(const TileProgram& program, const Bindings& bindings, const TileOp& sum, std::int64_t first) {
  const kernel::Launch& launch = program.launch;
  const Operand& target = launch.operands[launch.program[sum.instruction].ref];
  const std::int64_t count = std::min(finished_columns, launch.row_length() - first);
  double* const totals = side_totals(program, bindings, 0, sum) + first;
  for (std::int64_t band = 1; band < program.tiling.bands; ++band)
    sum.reducer.merge(totals, side_totals(program, bindings, band, sum) + first, count);
  std::array<float, finished_columns> wide{}, packed{};
  sum.reducer.finish(wide.data(), totals, count);
  if (target.dtype != float32)
    pack_function(target.dtype)({.out = packed.data(), .in = {wide.data()}, .mask = {SIZE_MAX}, .count = wide.size()});
  const auto* const items = reinterpret_cast<const std::byte*>((target.dtype == float32 ? wide : packed).data());
  const auto size = static_cast<std::int64_t>(item_size(target.dtype));
  std::byte* const results = bindings.address(target);
  for (std::int64_t i = 0; i < count; ++i) {
    std::int64_t position = 0;
    std::int64_t rest = first + i;
    for (std::size_t axis = launch.domain.size() - 1; axis > launch.kept; rest /= launch.domain[axis--])
      position += rest % launch.domain[axis] * target.strides[axis];
    std::memcpy(results + (position + rest * target.strides[launch.kept]) * size, items + i * size, size);
  }
}

void walk_with_side_sums(const TileProgram& program, const Bindings& bindings, int threads) {
  parallel_for(program.tiling.bands, threads, [&](std::int64_t begin, std::int64_t end) {
    Walker walker(program, bindings);
    for (std::int64_t band = begin; band < end; ++band) walker.walk_band(band);
  });
  const std::int64_t pieces = ceil_div(program.launch.row_length(), finished_columns);
  parallel_for(pieces * std::ssize(program.side_sums), threads, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i)
      finish_side_sum(program, bindings, program.ops[program.side_sums[i / pieces]], i % pieces * finished_columns);
  });
}

}  // namespace

std::int64_t workspace_bytes(const TileProgram& program) {
  const Tiling& tiling = program.tiling;
  if (!program.side_sums.empty()) return 8 * tiling.bands * std::ssize(program.side_sums) * program.launch.row_length();
  if (tiling.splits == 1) return 0;
  if (const Operand* target = scatter_target(program.launch)) return (tiling.splits - 1) * copy_bytes(*target);
  return tiling.parallel_tiles * tiling.splits * std::ssize(program.passes[0].totals) * totals_bytes(program);
}

std::int64_t work_of(const TileProgram& program) { return numel(program.launch.domain) * std::ssize(program.ops) / 2; }

void interpret(const TileProgram& program, const Bindings& bindings, int threads) {
  const Tiling& tiling = program.tiling;
  threads = threads_for(work_of(program), threads);
  if (!program.side_sums.empty()) return walk_with_side_sums(program, bindings, threads);
  if (const Instruction& write = program.launch.program.back(); write.code == Code::CombineAt && tiling.splits > 1) {
    with_wide_type(write.dtype, [&]<class T>(T) {
      scalar::with_reduction<T>(write.prim,
                                [&](auto combine) { scatter_in_parts<T>(program, bindings, threads, combine); });
    });
    return;
  }
  parallel_for(tiling.parallel_tiles * tiling.splits, threads, [&](std::int64_t begin, std::int64_t end) {
    Walker walker(program, bindings);
    if (tiling.splits == 1) {
      walker.walk(begin, end);
      return;
    }
    for (std::int64_t item = begin; item < end; ++item) walker.reduce_part(item / tiling.splits, item % tiling.splits);
  });
  if (tiling.splits == 1) return;
  Walker walker(program, bindings);
  for (std::int64_t tile = 0; tile < tiling.parallel_tiles; ++tile) walker.merge_parts(tile);
}

}  // namespace frit::cpu
