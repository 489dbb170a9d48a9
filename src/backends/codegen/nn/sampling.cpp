// Four kernels: the highest logit, a histogram of depths, the race, and its winner. All sums that threads share are
// integers, so neither their order nor the size of a tile changes a token.
#include "kernel/routines/sampling.hpp"

#include "backends/codegen/routines.hpp"
#include "backends/codegen/template.hpp"

namespace frit::codegen {

Kernels generate_sampling(const kernel::Routine& op, const kernel::AnchorOp& anchor, const Target& target) {
  using kernel::SamplingRow;
  static_assert(SamplingRow::deepest == 4 * usual_threads);
  constexpr std::int64_t many_rows = 8, row_notes = 8, tile_notes = 6;
  const std::int64_t rows = op.shapes[0][0], size = op.shapes[0][1];
  // Fewer rows get shorter tiles, and so enough workgroups.
  const std::int64_t usual_items = target.is_software ? 8 : rows >= many_rows ? 16 : rows > 1 ? 4 : 2;
  const std::int64_t items = size <= usual_threads ? 1 : usual_items;
  const std::int64_t tile = items * usual_threads, tiles = ceil_div(size, tile);
  // A row's words: three for each bin, its own notes, those of its tiles, and their lists of doubtful tokens.
  const std::int64_t lists = 3 * SamplingRow::deepest + row_notes + tile_notes * tiles;
  const std::int64_t pitch = round_up(lists + size, 32);
  Kernels kernels{.workspace_bytes = target.workspace_start + 4 * rows * pitch};
  const kernel::Operand workspace{.buffer = target.workspace_slot, .dtype = int32, .bytes = kernels.workspace_bytes};
  for (const std::string_view pass : {"highest", "histogram", "race", "winner"}) {
    const bool is_last = pass == "winner";
    Module module(target);
    Template code;
    code.set("LOGIT", module.loader(anchor.inputs[0], 1))
        .set("LOGITS_AT", module.offset(anchor.inputs[0].offset))
        .set("SETTING", module.loader(anchor.inputs[1], 1))
        .set("SETTINGS_AT", module.offset(anchor.inputs[1].offset))
        .set("SETTING_WORDS", kernel::sampling_words)
        .set("LOAD", module.loader(workspace, 1))
        .set("STORE", module.storer(is_last ? anchor.outputs[0] : workspace, 1,
                                    pass == "histogram" ? std::optional(kernel::Prim::Add) : std::nullopt))
        .set("RESULT_AT", module.offset(anchor.outputs[0].offset))
        .set("START", module.size(target.workspace_start / 4))
        .set("PITCH", module.size(pitch))
        .set("LISTS", module.word(lists))
        .set("SIZE", module.word(size))
        .set("TILES", module.word(tiles))
        // A shortfall is below 1/32, and those of a whole row must fit a word.
        .set("UNIT", module.constant(0x1p37 / static_cast<double>(power_of_two_above(size)), float32))
        .set("DEPTH_BITS", literal(SamplingRow::depth_bits, float32))
        .set("ITEMS", items)
        .set("TILE", tile)
        .set("FOUR", 4)
        .set("SIXTEEN", 16);
    module.add(code.expand("sampling_common.wgsl") + code.expand(text("sampling_", pass, ".wgsl")));
    kernels.list.push_back(
        module.finish("  sample_pass(group, thread);\n", usual_threads, is_last ? rows : rows * tiles));
  }
  return kernels;
}

}  // namespace frit::codegen
