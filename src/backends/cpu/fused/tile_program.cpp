#include "backends/cpu/fused/tile_program.hpp"

#include <algorithm>
#include <bit>
#include <map>

#include "core/dtype.hpp"

namespace frit::cpu {
namespace {

using kernel::Code;
using kernel::Instruction;
using kernel::Launch;
using kernel::Level;
using Kind = TileOp::Kind;

constexpr std::int64_t tile_elements = 1024;
constexpr std::int64_t streamed_elements = 8192;  // The memory idles between two tiles.
constexpr std::int64_t transposed_side = 64;
constexpr std::int64_t resident_elements = 8192;  // Rows up to this long stay in registers between passes.

// The tile extent that covers `size` in equal, whole blocks of at most about `most`.
std::int64_t even_step(std::int64_t size, std::int64_t most) {
  return size <= most ? size : round_up(ceil_div(size, ceil_div(size, most)), block);
}

// Whether it gathers, with integers that it reads anew for each column and not for each row.
bool rows_share_indices(const Launch& launch) {
  const std::size_t last = launch.domain.size() - 1;
  return last > 0 && launch.has(Code::LoadAt) &&
         std::ranges::any_of(launch.operands, [&](const kernel::Operand& operand) {
           return is_integer(operand.dtype) && operand.strides[last - 1] == 0 && operand.strides[last] != 0;
         });
}

// Whether its rows go from memory straight into reductions, and so fill no register. A row's ragged end is copied.
bool reduces_in_place(const Launch& launch, const kernel::Schedule& schedule) {
  const std::int64_t length = launch.domain.back();
  if (schedule.passes > 1 || (length % block != 0 && length < 4 * streamed_elements)) return false;
  for (std::size_t i = 0; i < launch.program.size(); ++i) {
    const Instruction& instruction = launch.program[i];
    if (schedule.level[i] != Level::Element) continue;
    if (instruction.code != Code::Load) return false;
    const kernel::Operand& operand = launch.operands[instruction.ref];
    if (operand.strides.back() != 1 || operand.limit > 0 || operand.dtype != widened(operand.dtype)) return false;
  }
  return true;
}

Tiling choose_tiling(const Launch& launch, const kernel::Schedule& schedule) {
  const int passes = schedule.passes;
  const Shape& domain = launch.domain;
  const std::size_t last = domain.size() - 1;
  Tiling tiling{.step = Shape(domain.size(), 1), .column_axis = last, .row_axis = last == 0 ? 0 : last - 1};
  std::int64_t budget = tile_elements;
  std::int64_t widest = budget;
  if (launch.reduces()) {
    // Vectors run along the axis that is contiguous in memory, unless it is too short to fill them.
    const std::int64_t kept_size = domain[launch.kept - 1];
    tiling.keeps_columns = launch.reduces_columns() ? kept_size >= std::min(block / 2, domain[last])
                                                    : domain[last] < 2 * block && kept_size > domain[last];
    tiling.row_axis = launch.kept - 1;
    const bool revisits = passes > 1 && launch.kept == last;
    if (tiling.keeps_columns) {
      std::swap(tiling.row_axis, tiling.column_axis);
      budget = 2 * tile_elements;
      widest = passes == 1 ? budget : tile_elements / 2;  // Whole rows are read in place, and stream well.
      if (revisits && domain[last] * block <= resident_elements) {
        widest = round_up(ceil_div(budget, domain[last]), block);
        budget = widest * domain[last];
      }
    } else if (revisits && domain[last] <= resident_elements) {
      widest = domain[last];
    } else if (reduces_in_place(launch, schedule)) {
      widest = streamed_elements;
    }
  } else if (const std::optional<std::size_t> axis = launch.transposed_axis()) {
    tiling.row_axis = *axis;
    budget = transposed_side * transposed_side;
    widest = round_up(budget / std::min(domain[*axis], transposed_side), block);
  } else if (rows_share_indices(launch)) {
    budget = 2 * tile_elements;
    widest = std::max(tile_elements / 4, budget / domain[last - 1]);
  }
  const std::int64_t columns = even_step(domain[tiling.column_axis], widest);
  const std::int64_t rows = std::max<std::int64_t>(budget / columns, 1);
  const bool whole_blocks = rows > block && rows < domain[tiling.row_axis];
  tiling.step[tiling.row_axis] = std::min(domain[tiling.row_axis], whole_blocks ? rows / block * block : rows);
  tiling.step[tiling.column_axis] = columns;
  for (std::size_t axis = 0; axis <= last; ++axis) {
    (axis < launch.kept ? tiling.parallel_tiles : tiling.serial_tiles) *= ceil_div(domain[axis], tiling.step[axis]);
  }
  constexpr std::int64_t enough_parts = 64;
  if (launch.has(Code::SideSum)) {
    constexpr std::int64_t least_rows = 8;  // They pay for a band's totals.
    tiling.bands =
        std::clamp<std::int64_t>(launch.rows() / least_rows, 1, std::min(enough_parts, tiling.parallel_tiles));
    return tiling;
  }
  if (passes > 1) return tiling;
  const std::int64_t least_tiles_per_part = columns > budget ? 2 : 16;
  tiling.splits = std::clamp<std::int64_t>(tiling.serial_tiles / least_tiles_per_part, 1,
                                           ceil_div(enough_parts, tiling.parallel_tiles));
  if (const kernel::Operand* target = scatter_target(launch)) {
    // Each further part fills a copy of the whole target, which takes a few updates for each element to pay for.
    const auto copies = static_cast<std::uint64_t>(
        numel(domain) / (4 * std::max<std::int64_t>(target->bytes / item_size(target->dtype), 1)));
    tiling.splits = std::clamp<std::int64_t>(std::bit_floor(copies), 1, tiling.parallel_tiles == 1 ? tiling.splits : 1);
  }
  return tiling;
}

// Two axes that only the tests of position keep apart become one, so that tiles are contiguous and are read in place.
Lines join_lines(Launch& launch) {
  constexpr std::int64_t least_length = 4 * block;
  Lines lines{.jumps = std::vector<std::int64_t>(launch.operands.size())};
  if (!launch.has(Code::Inside) || launch.kept < 2 || (launch.reduces() && !launch.reduces_columns())) return lines;
  const std::size_t outer = launch.kept - 2;
  const std::int64_t length = launch.domain[outer + 1];
  const auto jump = [&](const kernel::Operand& operand) {
    return operand.strides[outer] - operand.strides[outer + 1] * length;
  };
  const auto keeps_apart = [&](const Instruction& each) {
    return each.has_operand() && each.code != Code::Inside && jump(launch.operands[each.ref]) != 0;
  };
  if (length < least_length || std::ranges::any_of(launch.program, keeps_apart)) return lines;
  lines.length = length;
  std::ranges::transform(launch.operands, lines.jumps.begin(), jump);
  for (kernel::Operand& operand : launch.operands) operand.strides.erase(operand.strides.begin() + outer);
  launch.domain[outer + 1] *= launch.domain[outer];
  launch.domain.erase(launch.domain.begin() + outer);
  --launch.kept;
  return lines;
}

class Translator {
 public:
  explicit Translator(TileProgram& program)
      : out_(program),
        launch_(program.launch),
        schedule_(launch_),
        registers_of_(launch_.program.size(), unset),
        total_of_(launch_.program.size(), -1) {}

  void run() {
    out_.tiling = choose_tiling(launch_, schedule_);
    for (int i = 0; i < std::ssize(launch_.program); ++i) extents_.push_back(least_extent(i));
    out_.passes.resize(schedule_.passes);
    for (int pass = 0; pass < schedule_.passes; ++pass) translate_pass(pass);
    row_list_ = &out_.after;
    for (int i = 0; i < std::ssize(launch_.program); ++i) {
      if (launch_.program[i].writes() && schedule_.level[i] == Level::Row) value(launch_.program[i].args[0]);
    }
    for (int i = 0; i < std::ssize(launch_.program); ++i) {
      if (launch_.program[i].writes() && schedule_.level[i] == Level::Row) write(i, Level::Row);
    }
    place_registers();
  }

 private:
  using Registers = std::array<int, 4>;  // By the number of their extent.
  static constexpr Registers unset{-1, -1, -1, -1};

  // An axis with one value in a tile counts as covered, so that nothing is spread along it.
  [[nodiscard]] Extent least_extent(int index) const {
    const Instruction& instruction = launch_.program[index];
    const Tiling& tiling = out_.tiling;
    Extent extent{.rows = tiling.row_axis == tiling.column_axis || tiling.step[tiling.row_axis] == 1,
                  .columns = tiling.step[tiling.column_axis] == 1};
    if (schedule_.level[index] != Level::Element) return schedule_.level[index] == Level::Row ? Extent() : extent;
    if (instruction.has_operand()) {
      const Strides& strides = launch_.operands[instruction.ref].strides;
      const bool jumps = out_.lines.jumps[instruction.ref] != 0;
      extent = extent | Extent{strides[tiling.row_axis] != 0, jumps || strides[tiling.column_axis] != 0};
    }
    for (const int arg : instruction.args) {
      if (arg >= 0) extent = extent | extents_[arg];
    }
    return extent;
  }

  // The register of argument `k` for an op of `extent`. An index is taken as it is, with no repeats.
  int argument(const Instruction& instruction, std::size_t k, Extent extent = {}) {
    const int arg = instruction.args[k];
    const bool is_index = instruction.code == Code::LoadAt || (instruction.code > Code::Store && k == 1);
    return value(arg, is_index ? extents_[arg] : extent);
  }

  void translate_pass(int pass) {
    row_list_ = &out_.passes[pass].before;
    element_list_ = &out_.passes[pass].body;
    std::vector<int> writes;
    for (int i = 0; i < std::ssize(launch_.program); ++i) {
      // Registers hold a whole row only if it is one tile; otherwise each pass computes its elements anew.
      if (out_.tiling.serial_tiles > 1 && schedule_.level[i] == Level::Element) registers_of_[i] = unset;
    }
    for (int i = 0; i < std::ssize(launch_.program); ++i) {
      if (!schedule_.is_sink(launch_, i, pass)) continue;
      const Instruction& instruction = launch_.program[i];
      for (std::size_t k = 0; k < 3 && instruction.args[k] >= 0; ++k) argument(instruction, k);
      if (instruction.code == Code::SideSum) {
        out_.side_sums.push_back(add({.kind = Kind::SideSum,
                                      .level = Level::Element,
                                      .in = {expanded(value(instruction.args[0])), -1, -1},
                                      .instruction = i,
                                      .reducer = reducer(kernel::Prim::Add, float32),
                                      .offset = out_.side_sums.size()}));
        continue;
      }
      if (instruction.writes()) {
        writes.push_back(i);
        continue;
      }
      total_of_[i] = add({.kind = Kind::Accumulate,
                          .level = Level::Element,
                          .in = {expanded(value(instruction.args[0])), -1, -1},
                          .instruction = i,
                          .item_size = 8,
                          .reducer = reducer(instruction.prim, instruction.dtype)});
      out_.passes[pass].totals.push_back(total_of_[i]);
    }
    // Writes come after every read, since they may replace an input.
    for (const int i : writes) write(i, Level::Element);
    if (writes.size() == 1) let_last_map_write();
  }

  void let_last_map_write() {
    const TileOp& last = out_.ops.back();
    const int source = last.in[0];
    const std::vector<int>& body = *element_list_;
    const bool adjacent = body.size() >= 2 && body[body.size() - 2] == source && source + 2 == std::ssize(out_.ops);
    if (last.kind == Kind::Write && adjacent && out_.ops[source].kind == Kind::Map) out_.ops[source].direct = true;
  }

  int add(const TileOp& op) {
    std::vector<int>* list = op.level == Level::Row ? row_list_ : element_list_;
    (op.level == Level::Uniform ? &out_.setup : list)->push_back(static_cast<int>(out_.ops.size()));
    out_.ops.push_back(op);
    return static_cast<int>(out_.ops.size()) - 1;
  }

  // It has the level and the extent of `like`.
  int map(MapFunction function, const TileOp& like, std::array<int, 3> in, std::size_t size) {
    return add(
        {.kind = Kind::Map, .level = like.level, .extent = like.extent, .in = in, .item_size = size, .map = function});
  }

  // A register's value at every element of the tile.
  int expanded(int source) {
    const TileOp op = out_.ops[source];
    if (op.level == Level::Element && (op.kind != Kind::Expand || !op.direct)) return source;
    return add({.kind = Kind::Expand,
                .level = Level::Element,
                .in = {source, -1, -1},
                .item_size = op.item_size,
                .copy = copy_function(op.item_size)});
  }

  // A register that an op at `level` can read: a row's value is repeated along the row, as one block if that does.
  int readable(int source, Level level) {
    if (level != Level::Element || out_.ops[source].level != Level::Row) return source;
    const int result = expanded(source);
    out_.ops[result].direct = out_.tiling.step[out_.tiling.kept_axis()] == 1;
    return result;
  }

  [[nodiscard]] bool is_overwritten(const Instruction& load) const {
    return load.code == Code::AnchorResult || std::ranges::any_of(launch_.program, [&](const Instruction& other) {
             return other.writes() && launch_.operands[other.ref].buffer == launch_.operands[load.ref].buffer;
           });
  }

  [[nodiscard]] bool is_stored(int index) const {
    return std::ranges::any_of(launch_.program,
                               [&](const Instruction& other) { return other.writes() && other.args[0] == index; });
  }

  int value(int index, Extent extent = {}) {
    if (schedule_.level[index] != Level::Element) extent = {};
    int& known = registers_of_[index][extent.number()];
    if (known < 0) known = is_spread(index, extent) ? spread(index, extent) : translate(index, extent);
    return known;
  }

  // A plain read repeats its elements by itself.
  [[nodiscard]] bool is_spread(int index, Extent extent) const {
    return schedule_.level[index] == Level::Element && extent != extents_[index] && launch_.program[index].args[0] >= 0;
  }

  int spread(int index, Extent extent) {
    const int source = value(index, extents_[index]);
    const std::size_t size = out_.ops[source].item_size;
    return add({.kind = Kind::Spread,
                .level = Level::Element,
                .extent = extent,
                .in = {source, -1, -1},
                .item_size = size,
                .copy = copy_function(size)});
  }

  int translate(int index, Extent extent) {
    const Instruction& instruction = launch_.program[index];
    const Level level = schedule_.level[index];
    const std::size_t wide_size = item_size(widened(instruction.dtype));
    TileOp op{.level = level, .extent = extent, .instruction = index, .item_size = wide_size};
    if (instruction.code == Code::Reduce) {
      op.kind = Kind::Finish;
      op.in[0] = total_of_[index];
      return add(op);
    }
    if (instruction.args[0] >= 0 && launch_.program[instruction.args[0]].code == Code::Inside) {
      op.kind = Kind::Choose;
      op.instruction = instruction.args[0];
      op.copy = copy_function(wide_size);
      for (std::size_t k = 0; k < 2; ++k) op.in[k] = readable(argument(instruction, k + 1, extent), level);
      return add(op);
    }
    for (std::size_t k = 0; k < 3 && instruction.args[k] >= 0; ++k)
      op.in[k] = readable(argument(instruction, k, extent), level);
    switch (instruction.code) {
      case Code::Index: op.kind = Kind::Positions; return add(op);
      case Code::Cast:
        return map(cast_function(widened(launch_.program[instruction.args[0]].dtype), instruction.dtype), op, op.in,
                   wide_size);
      case Code::Bitcast: {
        const auto from = static_cast<DType>(instruction.ref);
        const std::size_t size = item_size(from);
        // Even with nothing to convert, the value gets a register of its own, which no write can replace.
        const MapFunction pack =
            from == widened(from) ? cast_function(integer_like(from), integer_like(from)) : pack_function(from);
        const int bits = map(pack, op, op.in, size);
        return size == wide_size ? bits : map(unpack_function(instruction.dtype), op, {bits, -1, -1}, wide_size);
      }
      case Code::Apply: {
        const DType operands = widened(launch_.program[instruction.args[info(instruction.prim).arity - 1]].dtype);
        if (!instruction.checks_index())
          return map(primitive_function(instruction.prim, operands), op, op.in, wide_size);
        op.kind = Kind::Check;
        return add(op);
      }
      case Code::Load:
      case Code::AnchorResult:
      case Code::LoadAt: {
        op.kind = instruction.code == Code::LoadAt ? Kind::Gather : Kind::Read;
        op.item_size = item_size(instruction.dtype);
        op.copy = copy_function(op.item_size);
        op.is_unchanged = !is_overwritten(instruction);
        op.direct = level == Level::Element && (op.is_unchanged || !is_stored(index));
        const int raw = add(op);
        return op.item_size == wide_size ? raw : map(unpack_function(instruction.dtype), op, {raw, -1, -1}, wide_size);
      }
      default: op.kind = Kind::Constant; return add(op);
    }
  }

  void write(int index, Level level) {
    const Instruction& instruction = launch_.program[index];
    const std::size_t size = item_size(instruction.dtype);
    const Kind indexed = instruction.code == Code::StoreAt ? Kind::StoreAt : Kind::CombineAt;
    TileOp op{.kind = instruction.code == Code::Store ? Kind::Write : indexed,
              .level = level,
              .instruction = index,
              .item_size = size,
              .copy = copy_function(size)};
    for (std::size_t k = 0; k < 3 && instruction.args[k] >= 0; ++k)
      op.in[k] = readable(argument(instruction, k), level);
    if (instruction.dtype != widened(instruction.dtype))
      op.in[0] = map(pack_function(instruction.dtype), op, {op.in[0], -1, -1}, size);
    add(op);
  }

  // Element registers are reused after their last reader, to stay in the first-level cache.
  void place_registers() {
    std::vector<TileOp>& ops = out_.ops;
    std::vector<int> last_reader(ops.size(), -1);
    for (int i = 0; i < std::ssize(ops); ++i) {
      for (const int source : ops[i].in) {
        if (source >= 0) last_reader[source] = i;
      }
    }
    const auto is_tile = [](const TileOp& op) { return op.level == Level::Element && op.kind != Kind::Accumulate; };
    const auto bytes = [&](const TileOp& op) {
      const std::int64_t count = is_tile(op) ? numel(out_.tiling.step) : out_.tiling.step[out_.tiling.kept_axis()];
      return round_up(op.level == Level::Uniform ? 1 : count, block) * std::max<std::size_t>(op.item_size, 4);
    };
    std::multimap<std::size_t, std::size_t> free;
    for (int i = 0; i < std::ssize(ops); ++i) {
      TileOp& op = ops[i];
      if (op.kind >= Kind::Write) continue;
      const auto reusable = is_tile(op) ? free.find(bytes(op)) : free.end();
      if (reusable != free.end()) {
        op.offset = reusable->second;
        free.erase(reusable);
      } else {
        op.offset = std::exchange(out_.scratch_bytes, out_.scratch_bytes + bytes(op));
      }
      for (const int source : op.in) {
        if (source < 0 || last_reader[source] != i || !is_tile(ops[source])) continue;
        free.emplace(bytes(ops[source]), ops[source].offset);
        last_reader[source] = -1;
      }
    }
  }

  TileProgram& out_;
  const Launch& launch_;
  kernel::Schedule schedule_;
  std::vector<Extent> extents_;  // The least that holds each instruction's values.
  std::vector<Registers> registers_of_;
  std::vector<int> total_of_;
  std::vector<int>* row_list_ = nullptr;
  std::vector<int>* element_list_ = nullptr;
};

}  // namespace

const kernel::Operand* scatter_target(const Launch& launch) {
  return launch.program.back().code == Code::CombineAt ? &launch.operands[launch.program.back().ref] : nullptr;
}

TileProgram::TileProgram(Launch source) : launch(std::move(source)), lines(join_lines(launch)) {
  Translator(*this).run();
}

}  // namespace frit::cpu
