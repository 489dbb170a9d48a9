#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "core/shape.hpp"
#include "kernel/heavy.hpp"
#include "kernel/primitive.hpp"

namespace frit::kernel {

// Where a strided access starts: a constant, plus a parameter of the run if there is one.
struct Offset {
  static constexpr std::int64_t alignment = 8;

  std::int64_t constant = 0;
  int param = -1;
  bool param_aligned = true;  // The parameter is a multiple of `alignment` on every run.

  [[nodiscard]] bool is_zero() const { return constant == 0 && param < 0; }
  [[nodiscard]] bool is_aligned(std::int64_t to = alignment) const { return constant % to == 0 && param_aligned; }
  [[nodiscard]] std::int64_t resolve(std::span<const Scalar> params) const {
    return constant + (param < 0 ? 0 : params[param].as<std::int64_t>());
  }
  friend bool operator==(const Offset&, const Offset&) = default;
};

// A strided access to a buffer.
struct Operand {
  int buffer = -1;  // A slot of the plan. For `Code::AnchorResult`, the number of the anchor op's result.
  DType dtype = float32;
  Strides strides;
  Offset offset;
  std::int64_t step = 0;   // What one unit of a computed index adds, where there is one.
  std::int64_t bytes = 0;  // The size of the value that the buffer holds.
  // If it is set, positions may leave [0, limit). A load then gives any value there, and touches no foreign memory.
  std::int64_t limit = 0;
  friend bool operator==(const Operand&, const Operand&) = default;
};

enum class Code : std::uint8_t {
  Literal,
  Param,   // The run's parameter `ref`.
  Fault,   // Whether a check in a range has failed. Parameter `ref` has the range's start, and above bit 31 its end.
  Index,   // The position that operand `ref` addresses.
  Inside,  // Whether that position is within the operand's limit. It is only ever the condition of a `where`.
  Load,    // From operand `ref`.
  AnchorResult,  // A result of the launch's anchor op, laid out as operand `ref` says.
  LoadAt,        // From operand `ref`, moved by the index args[0].
  Apply,
  Cast,       // To a narrow dtype, this rounds or wraps.
  Bitcast,    // The stored bits of args[0], which has the dtype `ref`.
  Reduce,     // args[0] over the reduced axes, with `prim`.
  Store,      // args[0] to operand `ref`.
  StoreAt,    // args[0] to operand `ref`, moved by the index args[1]. Points with one target store the same value.
  CombineAt,  // Combines args[0] by `prim` with operand `ref`, moved by the index args[1].
  // Sums args[0] in float32 over the axes on which operand `ref` has stride 0, whichever axes the launch reduces. The
  // operand is a whole buffer. It is complete only when the launch ends, and no instruction reads it.
  SideSum,
};

// One step of a kernel program. Its value is held in `widened(dtype)`.
struct Instruction {
  Code code = Code::Literal;
  DType dtype = float32;
  Prim prim = Prim::Add;
  std::array<int, 3> args{-1, -1, -1};
  int ref = -1;
  Scalar literal;

  [[nodiscard]] bool writes() const { return code >= Code::Store; }
  [[nodiscard]] bool has_operand() const { return (code >= Code::Index && code <= Code::LoadAt) || writes(); }
  [[nodiscard]] bool touches_buffer() const { return code == Code::Load || code == Code::LoadAt || writes(); }
  [[nodiscard]] bool checks_index() const { return code == Code::Apply && prim == Prim::CheckIndex; }
  bool operator==(const Instruction& other) const;
};

// A heavy operation. Either the program goes on with its results, or it is a library kernel: it writes `outputs`
// itself. A launch has a library kernel and a program only if `Capabilities::can_join` allows it. The program then
// loads the outputs, and the back end may run the two in turn or as one kernel.
struct AnchorOp {
  Heavy op;
  std::vector<Operand> inputs;  // With strides over their own shapes, like the outputs.
  std::vector<Operand> outputs;
  Shape shape;                // Of each result that the program reads.
  Strides strides;            // The dense layout that those are produced in.
  int check = -1;             // The check that fails if it throws on the host.
  bool is_read_later = true;  // Otherwise only the launch's own program needs the outputs.
  friend bool operator==(const AnchorOp&, const AnchorOp&) = default;
};

// One kernel: a program that runs at every point of `domain`, whose axes from `kept` on are reduced. The domain is
// never empty and has at least one kept axis.
struct Launch {
  Shape domain;
  std::size_t kept = 0;
  std::vector<Operand> operands;
  std::vector<Instruction> program;
  std::optional<AnchorOp> anchor;
  // None, or the launch whose one store would make the anchor op's first input. That input then has no buffer: each
  // workgroup computes it for itself.
  std::vector<Launch> prologue;
  bool deterministic = false;
  // It is a copy that later launches write to, and is dropped if its source dies there. So it keeps its place.
  bool is_updated_in_part = false;
  std::string name;  // Of the operations that it does, for people.

  [[nodiscard]] bool reduces() const { return kept < domain.size(); }
  [[nodiscard]] std::int64_t rows() const { return extent(domain, axis_bit(kept) - 1); }
  [[nodiscard]] std::int64_t row_length() const { return numel(domain) / rows(); }
  [[nodiscard]] bool checks_index() const;
  [[nodiscard]] bool has(Code code) const;
  // Whether the operand that decides the loop order is contiguous along a kept axis and not along a reduced one.
  [[nodiscard]] bool reduces_columns() const;
  // A kept axis other than the last along which an operand is contiguous while it jumps along the last.
  [[nodiscard]] std::optional<std::size_t> transposed_axis() const;

  // Calls `visit(operand, written)` for every access to a buffer.
  template <class Self, class Visit>
  static void for_each_buffer(Self& launch, Visit visit) {
    for (auto& first : launch.prologue) {
      for (const Instruction& instruction : first.program) {
        if (instruction.touches_buffer() && !instruction.writes()) visit(first.operands[instruction.ref], false);
      }
    }
    if (launch.anchor) {
      for (auto& input : std::span(launch.anchor->inputs).subspan(launch.prologue.size())) visit(input, false);
      for (auto& output : launch.anchor->outputs) visit(output, true);
    }
    for (const Instruction& instruction : launch.program) {
      if (instruction.touches_buffer()) visit(launch.operands[instruction.ref], instruction.writes());
    }
  }

  int add(const Instruction& instruction);
  int add(Code code, Operand operand, std::array<int, 3> args = {-1, -1, -1}, Prim prim = Prim::Add);
  // Removes instructions and operands that no write depends on.
  void prune();
  // Sorts the axes for locality, with those in `reduced` last, and joins the contiguous ones.
  void arrange(AxisMask reduced);
  friend bool operator==(const Launch&, const Launch&) = default;
};

// A fused launch in two: its anchor op as a library kernel that writes to a scratch slot, and the program that reads
// that.
struct SplitLaunch {
  Launch library, epilogue;
  std::int64_t result_bytes = 0;
};

// For an anchor op with one result.
SplitLaunch split_epilogue(const Launch& launch, int scratch_slot);

// While a joined launch is timed, other memory stands in for the buffers that it updates, which are at most this large.
inline constexpr std::int64_t largest_stand_in = 256 << 10;

// Whether it can run again and again on a run's real buffers, and whether its results may depend on what is fastest.
bool can_be_timed(const Launch& launch);

// Launches that start as one: a single launch, or several without anchor ops that run the same program on different
// data and do not depend on each other.
using Batch = std::vector<Launch>;

// How often an instruction's value changes.
enum class Level : std::uint8_t { Uniform, Row, Element };

// The passes that a program makes over each row: a value that depends on a reduction waits for the next one.
struct Schedule {
  explicit Schedule(const Launch& launch);

  std::vector<Level> level;
  std::vector<int> pass;  // The first pass in which the value is known. Element writes are all in the last one.
  int passes = 1;

  // Whether `instruction` is a reduction that is fed, or an element write that is done, during `current`.
  [[nodiscard]] bool is_sink(const Launch& launch, std::size_t instruction, int current) const;
};

std::string describe(const Launch& launch);

// Roughly how long a launch takes, counted in multiply-adds of a matmul.
double estimated_work(const Launch& launch);

}  // namespace frit::kernel
