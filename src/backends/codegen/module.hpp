#pragma once

#include <bit>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "backends/codegen/target.hpp"
#include "core/text.hpp"
#include "kernel/launch.hpp"

// Kernels are written in WGSL, and those that CUDA runs in a subset whose statements are also valid C++. A dialect
// turns that into a whole source, by adding the buffers, the primitives and the entry point. `Index` is the type of
// positions.
namespace frit::codegen {

inline constexpr std::int64_t usual_threads = 256;

inline std::int64_t power_of_two_above(std::int64_t n) {
  return static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(n)));
}

// Positions below this fit 32 bits, with room for a last workgroup.
inline constexpr std::int64_t most_short_positions = (std::int64_t{1} << 32) - (1 << 20);

// The most points or elements that `launch` counts.
std::int64_t largest_extent(const kernel::Launch& launch);

// Raises if the launch needs 64-bit positions, for a kernel that has none.
void require_short_positions(const kernel::Launch& launch, const Target& target);

// One way in which a kernel uses a slot. Buffer N has the functions `loadN` and `storeN`.
struct Buffer {
  int slot;
  DType dtype;
  int lanes;  // Elements in one access.
  std::int64_t bytes;
  bool written = false;
  std::optional<kernel::Prim> combines;  // A store combines atomically with what is there.
  bool is_read_early = false;            // Before the kernel calls `await_inputs`.
};

// One 32-bit argument of a kernel. Sizes, strides and scalars all travel as these, so they do not change the source.
struct Argument {
  Scalar constant;
  int param = -1;       // Is added to an integer constant, and replaces any other.
  DType dtype = int64;  // Whose bits are passed.
  bool high = false;    // The upper half of 64.

  [[nodiscard]] std::uint32_t word(std::span<const Scalar> params) const;
};

// A batch of 16-bit matrices that Hopper's copy engine reads in boxes of 64 x 64.
struct TensorMap {
  static constexpr int box = 64;

  std::size_t buffer, offset;         // Among the kernel's buffers and arguments.
  std::array<std::int64_t, 3> sizes;  // From the contiguous axis on.
  std::array<std::int64_t, 2> strides;
};

// A kernel's text. Sizes are not in it, so many kernels share one.
struct Source {
  std::string header;  // A user's declarations, in the dialect's own language.
  std::string functions;
  std::string body;          // Sees `group` and `thread`.
  std::uint64_t number = 0;  // No other text has it.
};

struct Kernel {
  std::vector<Buffer> buffers;
  std::vector<Argument> arguments;  // Argument N is `args.aN`.
  std::vector<TensorMap> tensor_maps;
  std::string attributes;  // Of its entry point, on CUDA.
  std::shared_ptr<const Source> source;
  std::int64_t threads = 0;
  std::int64_t workgroups = 0;
  std::int64_t row_cache_bytes = 0;
  int subgroup_size = 0;  // If its threads work together in subgroups.
  bool is_users = false;
  bool uses_fault_log = false, writes_fault_log = false;
  bool long_positions = false;
  bool starts_early = false;  // On CUDA, while the kernel before it still runs.

  // Whether they differ only in their slots, arguments and workgroups.
  [[nodiscard]] bool has_same_code(const Kernel& other) const;
};

// The kernels of one launch, in order.
struct Kernels {
  std::vector<Kernel> list;
  std::int64_t workspace_bytes = 0;  // From the workspace's very start.
};

// The suffix of the primitives for `widened(dtype)`, and the type that they work on.
std::string_view type_suffix(DType dtype);
std::string_view type_name(DType dtype);
// The function for `prim` on `dtype`.
std::string function_of(kernel::Prim prim, DType dtype);
std::string literal(Scalar value, DType dtype);
// An unsigned number that is fixed in the source. Negative ones wrap around.
std::string fixed(std::int64_t value);

// Whether `lanes` neighbours along `axis`, from a multiple of `lanes`, are one aligned vector in memory.
bool is_vectorizable(const kernel::Operand& operand, std::size_t axis, int lanes);

// Collects the parts of one kernel: arguments, buffers and functions. The methods return expressions.
class Module {
 public:
  explicit Module(const Target& target) : simplifies_floats_(!target.has_strict_arithmetic) {
    kernel_.long_positions = target.long_positions;
  }

  // Whether the compiler may rewrite arithmetic in ways that change its result.
  [[nodiscard]] bool simplifies_floats() const { return simplifies_floats_; }

  [[nodiscard]] std::size_t arguments() const { return kernel_.arguments.size(); }
  // An `Index`.
  std::string size(std::int64_t value) { return offset_argument({.constant = value}); }
  std::string offset(const kernel::Offset& offset);
  // A `u32`.
  std::string word(std::int64_t value) { return argument({.constant = value}); }
  std::string param(int index, DType dtype) { return number({.param = index, .dtype = dtype}); }
  std::string constant(Scalar value, DType dtype) { return number({.constant = value, .dtype = dtype}); }
  // Whether a check has failed in the range that a parameter gives.
  std::string any_fault(int range);
  void write_fault_log() { kernel_.uses_fault_log = kernel_.writes_fault_log = true; }
  // Subgroups of this size have neighbouring values of `thread`.
  void use_subgroups(int size) { kernel_.subgroup_size = size; }

  // The function that loads an element by position, or several as an array.
  std::string loader(const kernel::Operand& operand, int lanes);
  // The function that stores, or combines atomically, by position.
  std::string storer(const kernel::Operand& operand, int lanes, std::optional<kernel::Prim> combines = {});

  // The kernel loads from `operand`, and only then calls `await_inputs()`, ahead of any other access to memory.
  void read_early(const kernel::Operand& operand);

  // The start of the buffer, on CUDA.
  std::string address(const kernel::Operand& operand) { return text("args.buffers[", find_buffer(operand, 1), "]"); }
  // The address of a tensor map for `operand`, which has these sizes and strides.
  std::string tensor_map(const kernel::Operand& operand, std::array<std::int64_t, 3> sizes,
                         std::array<std::int64_t, 2> strides);

  void add(std::string_view declarations) { source_.functions += declarations; }
  void add_header(std::string_view declarations) { source_.header += declarations; }
  Kernel finish(std::string body, std::int64_t threads, std::int64_t workgroups);

 private:
  std::string argument(const Argument& argument);
  std::string number(Argument source);
  std::string offset_argument(const Argument& source);
  std::size_t find_buffer(const kernel::Operand& operand, int lanes);

  Kernel kernel_;
  Source source_;
  bool simplifies_floats_;
};

}  // namespace frit::codegen
