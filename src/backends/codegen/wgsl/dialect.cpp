#include "backends/codegen/wgsl/dialect.hpp"

#include <algorithm>

#include "backends/codegen/template.hpp"

namespace frit::codegen::wgsl {
namespace {

// The last vector may reach past the last element.
std::int64_t bound_bytes(const Buffer& buffer) { return round_up(std::max<std::int64_t>(buffer.bytes, 1), 32); }

bool holds_f16(const Buffer& buffer, const Features& features) {
  return features.float16 && buffer.dtype == float16 && !buffer.combines;
}

std::string declare(const Dispatch& dispatch, std::size_t index, const Features& features, std::size_t& bindings) {
  const std::int64_t binding_bytes = features.binding_bytes;
  const Buffer& buffer = dispatch[0].buffers[index];
  const auto item = static_cast<std::int64_t>(item_size(buffer.dtype));
  const bool as_f16 = holds_f16(buffer, features);
  const std::int64_t part = as_f16 ? 2 : 4;
  const std::int64_t word_bytes = buffer.combines ? 4 : std::clamp<std::int64_t>(buffer.lanes * item, part, 16);
  const std::string scalar = as_f16 ? "f16" : "u32";
  const std::string word = word_bytes == part ? scalar : text("vec", word_bytes / part, "<", scalar, ">");
  const bool atomic = buffer.combines || (buffer.written && buffer.lanes == 1 && item < part);
  std::string out;
  std::int64_t windows = 0;
  for (const Kernel& member : dispatch) {
    const std::int64_t bytes = bound_bytes(member.buffers[index]);
    for (std::int64_t offset = 0; offset < bytes; offset += binding_bytes, ++windows) {
      out += text("@group(0) @binding(", ++bindings, ") var<storage, ", buffer.written ? "read_write" : "read",
                  "> buffer", index, "_", windows, ": array<", atomic ? "atomic<u32>" : word, ">;\n");
    }
  }
  const std::string words = fixed(binding_bytes / word_bytes);
  return out + Template()
                   .set("NAME", index)
                   .set("DTYPE", buffer.dtype)
                   .set("TYPE", type_name(buffer.dtype))
                   .set("BITS", 8 * item)
                   .set("NARROW", item < 4)
                   .set("AS_F16", as_f16)
                   .set("VECTOR", buffer.lanes > 1)
                   .set("WORD", word)
                   .set("ATOMIC", atomic)
                   .set("WRITTEN", buffer.written)
                   .set("COMBINE", buffer.combines ? function_of(*buffer.combines, buffer.dtype) : "")
                   .set("SUMS_WORDS", buffer.combines == kernel::Prim::Add && !is_floating(buffer.dtype))
                   .set("WINDOWS", windows)
                   .set("SEVERAL", windows > 1)
                   .set("WINDOW", dispatch.size() > 1 ? "member" : "i / " + words)
                   .set("WITHIN", dispatch.size() > 1 || windows == 1 ? "i" : "i % " + words)
                   .expand("buffer.wgsl");
}

}  // namespace

std::size_t most_members(const Kernel& kernel, std::int64_t binding_bytes, int max_bindings) {
  constexpr std::size_t most = 32;
  const bool windowed =
      std::ranges::any_of(kernel.buffers, [&](const Buffer& buffer) { return bound_bytes(buffer) > binding_bytes; });
  return windowed ? 1 : std::clamp<std::size_t>(max_bindings / kernel.buffers.size(), 1, most);
}

Shader lay_out(const Dispatch& dispatch, const Features& features) {
  const std::int64_t binding_bytes = features.binding_bytes;
  const Kernel& kernel = dispatch[0];
  Shader shader{.key = code_key(kernel, dispatch.size())};
  for (const Kernel& member : dispatch) {
    shader.arguments.push_back({.constant = shader.workgroups});
    shader.arguments.push_back({.constant = shader.workgroups += member.workgroups});
    shader.arguments.insert(shader.arguments.end(), member.arguments.begin(), member.arguments.end());
    shader.arguments.resize(round_up(std::ssize(shader.arguments), 4));
  }
  for (std::size_t i = 0; i < kernel.buffers.size(); ++i) {
    for (const Kernel& member : dispatch) {
      const Buffer& buffer = member.buffers[i];
      const std::int64_t bytes = bound_bytes(buffer);
      for (std::int64_t offset = 0; offset < bytes; offset += binding_bytes)
        shader.bindings.push_back({buffer.slot, offset, std::min(binding_bytes, bytes - offset), buffer.written});
    }
    shader.key += text(holds_f16(kernel.buffers[i], features) ? " h" : " ", shader.bindings.size());
  }
  if (kernel.uses_fault_log) shader.bindings.emplace_back();
  return shader;
}

std::string write_source(const Dispatch& dispatch, const Features& features) {
  const Kernel& kernel = dispatch[0];
  // An array of uniforms has a stride of whole vectors.
  const std::int64_t fields = round_up(std::ssize(kernel.arguments) + 2, 4) - 2;
  std::string declarations;
  std::size_t bindings = 0;
  for (std::size_t i = 0; i < kernel.buffers.size(); ++i) declarations += declare(dispatch, i, features, bindings);
  const std::string source = Template()
                                 .set("FIELDS", fields)
                                 .set("MEMBERS", dispatch.size())
                                 .set("FAULT_BINDING", kernel.uses_fault_log ? bindings + 1 : 0)
                                 .set("DECLARATIONS", declarations + kernel.source->functions + kernel.source->header)
                                 .set("THREADS", kernel.threads)
                                 .set("USES_SUBGROUPS", kernel.subgroup_size > 0)
                                 .set("BODY", kernel.source->body)
                                 .expand("main.wgsl");
  const bool uses_f16 =
      std::ranges::any_of(kernel.buffers, [&](const Buffer& buffer) { return holds_f16(buffer, features); });
  return (uses_f16 ? "enable f16;\n" : "") + library_for(source) + source;
}

}  // namespace frit::codegen::wgsl
