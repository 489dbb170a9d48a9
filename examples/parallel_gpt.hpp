// The GPT of gpt.hpp on a mesh. It has the same keys, and on one rank the same kernels.
#pragma once

#include <frit/distributed.hpp>

#include "gpt.hpp"

namespace gpt {

// Each rank of the group has some heads and some of the hidden features.
struct ParallelBlock : nn::Module {
  ParallelBlock(Block whole, const distributed::Group& group)
      : head_size(whole.head_size),
        norm1(std::move(whole.norm1)),
        qkv(std::move(whole.qkv), group, {.split = {.parts = 3, .unit = head_size}}),
        mix(std::move(whole.mix), group, {.split = {.unit = head_size}}),
        norm2(std::move(whole.norm2)),
        up(std::move(whole.up), group),
        down(std::move(whole.down), group) {}

  std::int64_t head_size;
  nn::LayerNorm norm1;
  distributed::ColumnParallelLinear qkv;
  distributed::RowParallelLinear mix;
  nn::LayerNorm norm2;
  distributed::ColumnParallelLinear up;
  distributed::RowParallelLinear down;
  FRIT_MEMBERS(norm1, qkv, mix, norm2, up, down)

  Tensor forward(const Tensor& x) { return transform(*this, x); }
};

// This rank's stage: some of the blocks, with the embeddings before the first and the output layer after the last.
struct ParallelModel : nn::Module {
  ParallelModel(Model whole, const distributed::Mesh& mesh)
      : tokens(std::move(whole.tokens)),
        positions(std::move(whole.positions)),
        norm(std::move(whole.norm)),
        is_first(mesh.pipeline.rank() == 0),
        is_last(mesh.pipeline.rank() + 1 == mesh.pipeline.size()) {
    for (Block& block : whole.blocks) blocks.append(ParallelBlock(std::move(block), mesh.tensor));
    const Slice own = mesh.pipeline.share_of(std::ssize(blocks));
    own_blocks = std::span(blocks.begin() + own.start.value_or(0), blocks.begin() + own.stop.value_or(0));
  }

  nn::Embedding tokens;
  nn::Embedding positions;
  nn::ModuleList<ParallelBlock> blocks;
  nn::LayerNorm norm;
  FRIT_MEMBERS(tokens, positions, blocks, norm)
  bool is_first, is_last;
  std::span<ParallelBlock> own_blocks;

  Tensor forward(Tensor x) {
    if (is_first) x = tokens(x) + positions(arange(x.size(1), {.device = x.device()}));
    for (ParallelBlock& block : own_blocks) x = block(x);
    return is_last ? linear(norm(x), tokens.weight) : x;
  }

  distributed::Stage stage() {
    distributed::Stage own{std::ref(*this)};
    for (ParallelBlock& block : own_blocks) own.modules.push_back(&block);
    if (is_first) own.modules.insert(own.modules.end(), {&tokens, &positions});
    if (is_last) own.modules.insert(own.modules.end(), {&tokens, &norm});
    return own;
  }
};

}  // namespace gpt
