#include "backends/codegen/module.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "backends/codegen/template.hpp"
#include "core/dtype.hpp"

namespace frit::codegen {

std::uint32_t Argument::word(std::span<const Scalar> params) const {
  if (kind == Kind::Float) return std::bit_cast<std::uint32_t>(params[param].as<float>());
  const std::int64_t value = constant + (param < 0 ? 0 : params[param].as<std::int64_t>());
  return static_cast<std::uint32_t>(kind == Kind::LowWord ? value : value >> 32);
}

std::string_view type_suffix(DType dtype) {
  if (is_floating(dtype)) return "f32";
  return dtype == int64 ? "i64" : "i32";
}

std::string_view type_name(DType dtype) { return dtype == int64 ? "vec2<u32>" : type_suffix(dtype); }

std::string literal(Scalar value, DType dtype) {
  if (is_floating(dtype)) {
    const auto number = value.as<float>();
    if (std::isfinite(number)) return text(number, "f");
    return text("from_bits(", std::bit_cast<std::uint32_t>(number), "u)");
  }
  const auto number = value.as<std::int64_t>();
  if (dtype != int64) return text("i32(", number, ")");
  return text("vec2(", static_cast<std::uint32_t>(number), "u, ", static_cast<std::uint32_t>(number >> 32), "u)");
}

bool is_vectorizable(const kernel::Operand& operand) {
  const Strides& strides = operand.strides;
  return strides.back() == 1 && operand.offset.is_aligned() &&
         std::all_of(strides.begin(), strides.end() - 1, [](std::int64_t stride) { return stride % 4 == 0; });
}

std::string Module::argument(const Argument& argument) {
  dispatch_.arguments.push_back(argument);
  return text("args.a", dispatch_.arguments.size() - 1);
}

std::string Module::size(std::int64_t value) { return argument({.constant = value}); }

std::string Module::offset(const kernel::Offset& offset) {
  return offset.is_zero() ? "0u" : argument({.constant = offset.constant, .param = offset.param});
}

std::string Module::param(int index, DType dtype) {
  const std::string low =
      argument({.param = index, .kind = is_floating(dtype) ? Argument::Kind::Float : Argument::Kind::LowWord});
  if (dtype != int64) return text("bitcast<", type_name(dtype), ">(", low, ")");
  return text("vec2(", low, ", ", argument({.param = index, .kind = Argument::Kind::HighWord}), ")");
}

std::string Module::fault() {
  use_fault_flag();
  return "i32(atomicLoad(&fault))";
}

// A buffer cannot be bound both read-only and writable, so an overwritten input shares its output's binding.
std::size_t Module::find_buffer(const kernel::Operand& operand, bool vector) {
  const auto index = static_cast<std::size_t>(std::ranges::find_if(buffers_,
                                                                   [&](const Buffer& buffer) {
                                                                     return buffer.slot == operand.buffer &&
                                                                            buffer.dtype == operand.dtype &&
                                                                            buffer.vector == vector;
                                                                   }) -
                                              buffers_.begin());
  if (index == buffers_.size())
    buffers_.push_back({.slot = operand.buffer, .dtype = operand.dtype, .vector = vector, .bytes = 0});
  buffers_[index].bytes = std::max(buffers_[index].bytes, operand.bytes);
  return index;
}

std::string Module::loader(const kernel::Operand& operand, bool vector) {
  return text("load", find_buffer(operand, vector));
}

std::string Module::storer(const kernel::Operand& operand, bool vector, bool adds) {
  const std::size_t index = find_buffer(operand, vector);
  buffers_[index].written = true;
  buffers_[index].added = adds;
  return text("store", index);
}

std::string Module::declare(std::size_t index) {
  const Buffer& buffer = buffers_[index];
  const auto item = static_cast<std::int64_t>(item_size(buffer.dtype));
  const std::int64_t word_bytes = std::clamp<std::int64_t>(buffer.vector ? 4 * item : item, 4, 16);
  const std::string word = word_bytes == 4 ? "u32" : text("vec", word_bytes / 4, "<u32>");
  const bool atomic = buffer.added || (buffer.written && !buffer.vector && item < 4);
  const std::int64_t bytes = round_up(buffer.bytes, 32);  // The last vector may reach past the last element.
  std::string out;
  std::int64_t windows = 0;
  for (std::int64_t offset = 0; offset < bytes; offset += target_.binding_bytes, ++windows) {
    dispatch_.bindings.push_back({.slot = buffer.slot,
                                  .offset = offset,
                                  .bytes = std::min(target_.binding_bytes, bytes - offset),
                                  .written = buffer.written});
    out += text("@group(0) @binding(", dispatch_.bindings.size(), ") var<storage, ",
                buffer.written ? "read_write" : "read", "> buffer", index, "_", windows, ": array<",
                atomic ? "atomic<u32>" : word, ">;\n");
  }
  return out + Template()
                   .set("NAME", index)
                   .set("DTYPE", buffer.dtype)
                   .set("TYPE", type_name(buffer.dtype))
                   .set("BITS", 8 * item)
                   .set("NARROW", item < 4)
                   .set("VECTOR", buffer.vector)
                   .set("WORD", word)
                   .set("ATOMIC", atomic)
                   .set("WRITTEN", buffer.written)
                   .set("ADDED", buffer.added)
                   .set("WINDOWS", windows)
                   .set("WINDOW_WORDS", text(target_.binding_bytes / word_bytes, "u"))
                   .expand("buffer.wgsl");
}

Dispatch Module::finish(std::string_view body, std::int64_t threads, std::int64_t workgroups) {
  const std::string count = size(workgroups);
  std::string source = "struct Arguments {";
  for (std::size_t i = 0; i < dispatch_.arguments.size(); ++i) source += text(" a", i, ": u32,");
  source += " }\n@group(0) @binding(0) var<uniform> args: Arguments;\n";
  for (std::size_t i = 0; i < buffers_.size(); ++i) source += declare(i);
  if (uses_fault_flag_) {
    dispatch_.bindings.emplace_back();
    source +=
        text("@group(0) @binding(", dispatch_.bindings.size(), ") var<storage, read_write> fault: atomic<u32>;\n");
  }
  source += functions_;
  source += Template().set("THREADS", threads).set("WORKGROUPS", count).set("BODY", body).expand("main.wgsl");
  dispatch_.source = library_for(source) + source;
  dispatch_.workgroups = workgroups;
  return std::move(dispatch_);
}

}  // namespace frit::codegen
