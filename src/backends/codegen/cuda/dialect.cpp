#include "backends/codegen/cuda/dialect.hpp"

#include <algorithm>
#include <bit>

#include "backends/codegen/template.hpp"

namespace frit::codegen::cuda {
namespace {

// Splits off what comes before `separator`.
std::string_view take_until(std::string_view& rest, std::string_view separator) {
  const std::string_view part = rest.substr(0, rest.find(separator));
  rest.remove_prefix(std::min(rest.size(), part.size() + separator.size()));
  return part;
}

// `name(a: A, b: B) -> R {`, as C++ spells it.
std::string translate_signature(std::string_view line) {
  const std::string_view name = take_until(line, "(");
  std::string parameters;
  for (std::string_view list = take_until(line, ")"); !list.empty();) {
    const std::string_view parameter = take_until(list, ": ");
    // A type may have commas of its own, so it ends at the last one before the next name.
    const std::size_t next = list.find(": ");
    const std::string_view type = next == std::string_view::npos ? list : list.substr(0, list.rfind(", ", next));
    list.remove_prefix(std::min(list.size(), type.size() + 2));
    append_item(parameters, text(type, " ", parameter));
  }
  return text("INLINE ", line.starts_with(" ->") ? "auto " : "void ", name, "(", parameters, ") const", line);
}

// Only declarations differ between the portable subset and C++, and each is on one line.
void translate(std::string_view portable, std::string& functions, std::string& shared) {
  constexpr std::string_view in_workgroup = "var<workgroup> ";
  while (!portable.empty()) {
    std::string_view line = take_until(portable, "\n");
    if (line.starts_with(in_workgroup)) {
      line.remove_prefix(in_workgroup.size());
      const std::string_view name = take_until(line, ": ");
      shared += text("__shared__ ", take_until(line, ";"), " ", name, ";\n");
    } else {
      functions += text(line.starts_with("fn ") ? translate_signature(line.substr(3)) : std::string(line), "\n");
    }
  }
}

std::string primitives_for(std::string_view code) {
  std::string out;
  for (const DType dtype : {float32, float64, int32, int64, uint64}) {
    if (code.find(type_suffix(dtype)) == std::string_view::npos) continue;
    out += Template()
               .set("T", type_suffix(dtype))
               .set("FLOATING", is_floating(dtype))
               .set("SIGNED", dtype != uint64)
               .set("UNSIGNED", item_size(dtype) == 8 ? "u64" : "u32")
               .expand("primitives.cu");
  }
  return out;
}

}  // namespace

std::int64_t first_word_offset(const Kernel& kernel) { return 8 * (std::ssize(kernel.buffers) + 1); }

std::int64_t block_bytes(const Kernel& kernel) {
  return round_up(first_word_offset(kernel) + 4 * (std::ssize(kernel.arguments) + 1), 8);
}

std::size_t most_members(const Kernel& kernel) {
  constexpr std::int64_t parameter_bytes = 32764;
  return kernel.long_positions ? 1 : std::bit_floor(static_cast<std::size_t>(parameter_bytes / block_bytes(kernel)));
}

std::size_t block_count(const Dispatch& dispatch) {
  if (dispatch.size() == 1) return 1;
  return std::min(std::max<std::size_t>(std::bit_ceil(dispatch.size()), 8), most_members(dispatch[0]));
}

std::string write_source(const Dispatch& dispatch) {
  const Kernel& kernel = dispatch[0];
  std::string functions;
  std::string shared;
  for (std::size_t i = 0; i < kernel.buffers.size(); ++i) {
    const Buffer& buffer = kernel.buffers[i];
    functions +=
        Template()
            .set("NAME", i)
            .set("DTYPE", buffer.dtype)
            .set("TYPE", type_name(buffer.dtype))
            .set("LANES", buffer.lanes)
            .set("WRITTEN", buffer.written)
            .set("COMBINE", buffer.combines ? function_of(*buffer.combines, buffer.dtype) : "")
            .set("ADDED", buffer.combines == kernel::Prim::Add)
            .set("SUMMED", is_integer(buffer.dtype) ? text("Bits_", buffer.dtype) : text(type_name(buffer.dtype)))
            .expand("buffer.cu");
  }
  const std::string primitives = primitives_for(functions + kernel.source->functions + kernel.source->body);
  translate(kernel.source->functions, functions, shared);
  return Template()
      .set("INDEX", kernel.long_positions ? "u64" : "u32")
      .set("PRELUDE", text(kernel.source->header, embedded_source("prelude.cu")))
      .set("PRIMITIVES", primitives)
      .set("SHARED", shared)
      .set("BUFFERS", kernel.buffers.size())
      .set("FIELDS", kernel.arguments.size())
      .set("FUNCTIONS", functions)
      .set("BODY", kernel.source->body)
      .set("MEMBERS", block_count(dispatch))
      .set("ATTRIBUTES",
           kernel.attributes.empty() ? text("__launch_bounds__(", kernel.threads, ")") : kernel.attributes)
      .set("STARTS_EARLY", kernel.starts_early)
      .set("READS_EARLY", std::ranges::any_of(kernel.buffers, &Buffer::is_read_early))
      .set("MAPS", kernel.tensor_maps.size())
      .expand("main.cu");
}

}  // namespace frit::codegen::cuda
