#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "kernel/launch.hpp"

namespace frit::codegen {

// What generated kernels have to respect.
struct Target {
  std::int64_t binding_bytes = 0;  // A power of two.
  std::int64_t workgroup_bytes = 0;
  std::int64_t workgroup_threads = 0;
  int workspace_slot = 0;
};

struct Binding {
  static constexpr int fault_flag = -1;

  int slot = fault_flag;
  std::int64_t offset = 0;
  std::int64_t bytes = 4;
  bool written = true;
};

// One 32-bit argument of a kernel. Sizes, strides and scalars all travel as these, so they do not change the source.
struct Argument {
  enum class Kind : std::uint8_t { LowWord, HighWord, Float };
  std::int64_t constant = 0;
  int param = -1;  // Is added to the constant.
  Kind kind = Kind::LowWord;

  [[nodiscard]] std::uint32_t word(std::span<const Scalar> params) const;
};

// A kernel and how to start it. The arguments are binding 0, and the buffers follow.
struct Dispatch {
  std::string source;
  std::vector<Binding> bindings;
  std::vector<Argument> arguments;
  std::int64_t workgroups = 0;
};

// The kernels of one launch.
struct Dispatches {
  std::vector<Dispatch> list;
  std::int64_t workspace_bytes = 0;
};

// The suffix of the primitives for `widened(dtype)`, and the type that they work on.
std::string_view type_suffix(DType dtype);
std::string_view type_name(DType dtype);
std::string literal(Scalar value, DType dtype);

// Whether four neighbours along the last axis, from a multiple of four, are one aligned vector in memory.
bool is_vectorizable(const kernel::Operand& operand);

// Collects the parts of one kernel: arguments, buffers and functions. The methods return expressions.
class Module {
 public:
  explicit Module(const Target& target) : target_(target) {}

  std::string size(std::int64_t value);
  std::string offset(const kernel::Offset& offset);
  std::string param(int index, DType dtype);
  std::string fault();
  void use_fault_flag() { uses_fault_flag_ = true; }

  // The function that loads an element by position, or four of them as an array.
  std::string loader(const kernel::Operand& operand, bool vector);
  // The function that stores, or adds, by position.
  std::string storer(const kernel::Operand& operand, bool vector, bool adds = false);

  void add(std::string_view declarations) { functions_ += declarations; }
  // `body` sees `group` and `thread`. A few more than `workgroups` may be started; they do not get to it.
  Dispatch finish(std::string_view body, std::int64_t threads, std::int64_t workgroups);

 private:
  struct Buffer {
    int slot;
    DType dtype;
    bool vector;
    std::int64_t bytes;
    bool written = false;
    bool added = false;
  };

  std::string argument(const Argument& argument);
  std::size_t find_buffer(const kernel::Operand& operand, bool vector);
  std::string declare(std::size_t index);

  const Target& target_;
  std::vector<Buffer> buffers_;
  std::string functions_;
  bool uses_fault_flag_ = false;
  Dispatch dispatch_;
};

}  // namespace frit::codegen
