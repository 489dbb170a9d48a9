#include "backends/codegen/glsl/dialect.hpp"

#include <algorithm>
#include <array>

#include "backends/codegen/glsl/translator.hpp"
#include "backends/codegen/template.hpp"
#include "core/dtype.hpp"

namespace frit::codegen::glsl {
namespace {

// Whether the dispatch writes the memory behind a buffer, through any of its buffers.
bool is_changed(const Dispatch& dispatch, std::size_t index) {
  return std::ranges::any_of(dispatch, [&](const Kernel& member) {
    return std::ranges::any_of(
        member.buffers, [&](const Buffer& other) { return other.written && other.slot == member.buffers[index].slot; });
  });
}

std::string words_type(std::int64_t count) { return count == 1 ? "u32" : text("vec", count, "<u32>"); }

// A cell is what one access to memory moves. A vector may take several.
class BufferWriter {
 public:
  BufferWriter(const Buffer& buffer, const Extensions& extensions)
      : buffer_(buffer),
        item_(static_cast<std::int64_t>(item_size(buffer.dtype))),
        cell_(std::min<std::int64_t>(buffer.lanes * item_, 16)) {
    const bool is_sum = buffer.combines == kernel::Prim::Add;
    const bool has_float_atomics = item_ == 8 ? extensions.float64_atomics : extensions.float32_atomics;
    const bool adds = is_sum && (!is_floating(buffer.dtype) || has_float_atomics);
    const bool shares_word = cell_ < 4 && !(cell_ == 1 ? extensions.storage8 : extensions.storage16);
    const bool sums_words = adds && item_ == 8 && !extensions.int64_atomics;
    if (shares_word || sums_words) cell_ = 4;
    source_.set("DTYPE", buffer.dtype)
        .set("TYPE", type_name(buffer.dtype))
        .set("ITEM", item_)
        .set("LANES", buffer.lanes)
        .set("WRITTEN", buffer.written)
        .set("COMBINE", buffer.combines ? function_of(*buffer.combines, buffer.dtype) : "")
        .set("ADDS", adds)
        .set("SUMS_WORDS", sums_words)
        .set("SHARES_WORD", shares_word)
        .set("WORDS", words_type(std::max<std::int64_t>(cell_ / 4, 1)))
        .set("CELLS", ceil_div(buffer.lanes * item_, cell_))
        .set("CELL_LANES", std::max<std::int64_t>(cell_ / item_, 1));
    if (adds && is_floating(buffer.dtype)) {
      set_cell(item_ == 8 ? "double" : "float", item_ == 8 ? "packDouble2x32" : "uintBitsToFloat",
               item_ == 8 ? "unpackDouble2x32" : "floatBitsToUint");
    } else if (buffer.combines && cell_ == 8) {
      set_cell("uint64_t", "packUint2x32", "unpackUint2x32");
    } else if (cell_ < 4) {
      set_cell(text("uint", 8 * cell_, "_t"), text("uint", 8 * cell_, "_t"), "uint");
    } else {
      set_cell(cell_ == 4 ? "uint" : text("uvec", cell_ / 4), "", "");
    }
  }

  [[nodiscard]] std::string block(std::size_t index, std::string_view qualifiers) const {
    return text("layout(buffer_reference, std430, buffer_reference_align = ", cell_, ") ", qualifiers, " buffer Buffer",
                index, " { ", cell_type_, " cell; };\n");
  }

  std::string functions(std::size_t index) {
    std::string items;
    std::string parameters;
    for (int lane = 0; lane < buffer_.lanes; ++lane) {
      append_item(items, text("unpack_", buffer_.dtype, "(", bits_of(lane), ")"));
      parameters += text(", item", lane, ": ", type_name(buffer_.dtype));
    }
    return source_.set("NAME", index)
        .set("ITEMS", items)
        .set("PARAMETERS", parameters)
        .set("WRITES", buffer_.lanes > 1 ? writes(index) : "")
        .expand("glsl_buffer.wgsl");
  }

 private:
  void set_cell(std::string type, std::string_view to_cell, std::string_view from_cell) {
    cell_type_ = std::move(type);
    source_.set("TO_CELL", to_cell).set("FROM_CELL", from_cell);
  }

  [[nodiscard]] std::string bits_of(int lane) const {
    const std::int64_t byte = lane * item_ % cell_;
    const std::string cell = text("cell", lane * item_ / cell_);
    if (item_ == 8) return text(cell, byte == 0 ? ".xy" : ".zw");
    return text(cell, cell_ > 4 ? text("[", byte / 4, "]") : "", " >> ", byte % 4 * 8, "u");
  }

  // The word, or the two of a 64-bit element, that starts with a lane.
  [[nodiscard]] std::string packed_from(std::int64_t lane) const {
    if (item_ == 2 && is_floating(buffer_.dtype))
      return text("pack_", buffer_.dtype, "_pair(item", lane, ", item", lane + 1, ")");
    std::string word;
    for (std::int64_t i = 0; i * item_ < 4; ++i)
      append_item(word, text("(pack_", buffer_.dtype, "(item", lane + i, ") << ", 8 * i * item_, "u)"), " | ");
    return item_ == 8 ? text("pack_", buffer_.dtype, "(item", lane, ")") : word;
  }

  [[nodiscard]] std::string writes(std::size_t index) const {
    std::string lines;
    for (std::int64_t first = 0; first < buffer_.lanes; first += cell_ / item_) {
      std::string words;
      for (std::int64_t lane = 0; lane * item_ < cell_; lane += ceil_div(4, item_))
        append_item(words, packed_from(first + lane));
      lines += text("  write", index, "(i + ", first, "u, ", words_type(cell_ / 4), "(", words, "));\n");
    }
    return lines;
  }

  const Buffer& buffer_;
  std::int64_t item_, cell_;  // In bytes.
  std::string cell_type_;
  Template source_;
};

// The primitives. The first file to define a function wins, so the device's own instructions come first.
std::vector<const Source*> libraries_for(const Extensions& extensions) {
  static const std::array all{Source(embedded_source("glsl_int64.wgsl")), Source(embedded_source("float64.wgsl")),
                              Source(embedded_source("float.wgsl")), Source(embedded_source("integer.wgsl")),
                              Source(embedded_source("convert.wgsl"))};
  std::vector<const Source*> chosen;
  for (const Source& library : std::span(all).subspan(extensions.int64 ? 0 : 1)) chosen.push_back(&library);
  return chosen;
}

}  // namespace

std::size_t most_members(const Kernel& kernel, std::int64_t uniform_bytes) {
  constexpr std::int64_t most = 256;
  return kernel.long_positions ? 1
                               : std::bit_floor(static_cast<std::size_t>(
                                     std::clamp<std::int64_t>(uniform_bytes / 4 / Block(kernel).words, 1, most)));
}

std::string shader_key(const Dispatch& dispatch, const Extensions& extensions) {
  std::string key = text(extensions.converts_float16, extensions.converts_bfloat16);
  for (std::size_t i = 0; i < dispatch[0].buffers.size(); ++i) key += is_changed(dispatch, i) ? 'w' : 'r';
  return key + code_key(dispatch[0], std::bit_ceil(dispatch.size()));
}

std::string write_source(const Dispatch& dispatch, const Extensions& extensions) {
  const Kernel& kernel = dispatch[0];
  const std::string own = text(kernel.source->functions, kernel.source->header, "fn run(group: Index, thread: u32) {\n",
                               kernel.source->body, "}\n");
  const auto names = [&](std::string_view word) { return own.find(word) != std::string::npos; };
  std::string blocks;
  std::string accessors;
  for (std::size_t i = 0; i < kernel.buffers.size(); ++i) {
    BufferWriter buffer(kernel.buffers[i], extensions);
    const std::string_view changing = names("storageBarrier") ? "coherent" : "";
    blocks += buffer.block(i, is_changed(dispatch, i) ? changing : "readonly restrict");
    accessors += buffer.functions(i);
  }
  Template frame;
  frame.set("INT64", extensions.int64)
      .set("FLOAT64", extensions.float64)
      .set("CONVERTS_FLOAT16", extensions.converts_float16)
      .set("CONVERTS_BFLOAT16", extensions.converts_bfloat16)
      .set("LOADS_FOR_IDLE_THREADS", extensions.loads_for_idle_threads)
      .set("LONG_POSITIONS", kernel.long_positions)
      .set("SUBGROUP_SIZE", kernel.subgroup_size)
      .set("BUFFERS", kernel.buffers.size())
      .set("FIELDS", kernel.arguments.size())
      .set("MEMBERS", std::bit_ceil(dispatch.size()));
  const std::string frame_text = frame.expand("glsl_frame.wgsl") + accessors;
  const Source own_source(own);
  const Source frame_source(frame_text);
  std::vector<const Source*> sources = libraries_for(extensions);
  sources.insert(sources.begin(), {&own_source, &frame_source});
  const std::string code = blocks + Translator(sources, kernel.is_users).translate();
  // A shader that declares a feature needs it, even if it never uses it.
  const auto uses = [&](std::string_view word) { return code.find(word) != std::string::npos; };
  return frame.set("THREADS", kernel.threads)
             .set("USES_MATRICES", uses("coopmat"))
             .set("USES_BYTE_PRODUCTS", uses("dotPacked4x8EXT"))
             .set("USES_BFLOAT16", uses("bfloat16_t") || uses("bf16vec"))
             .set("ROUNDS_FLOAT16",
                  extensions.converts_float16 && (uses(" f16vec2") || uses("Float2x16") || uses("coopmat < float16_t")))
             .set("DIVIDES", uses("quotient(") || uses("remainder(") || uses("total("))
             .expand("prologue.glsl") +
         code;
}

}  // namespace frit::codegen::glsl
