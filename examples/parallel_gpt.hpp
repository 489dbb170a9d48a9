// The GPT of gpt.hpp on a mesh. It has the same keys, and on one rank the same kernels.
#pragma once

#include <frit/distributed.hpp>

#include "gpt.hpp"

namespace gpt {

// Each rank of the group keeps some heads and some of the hidden features.
inline void split(Block& block, std::int64_t head_size, const distributed::Group& group) {
  const auto whole = [](nn::Module& layer) { return std::move(as<nn::Linear>(layer)); };
  block.qkv = distributed::ColumnParallelLinear(whole(block.qkv), group, {.split = {.parts = 3, .unit = head_size}});
  block.mix = distributed::RowParallelLinear(whole(block.mix), group, {.split = {.unit = head_size}});
  block.up = distributed::ColumnParallelLinear(whole(block.up), group);
  block.down = distributed::RowParallelLinear(whole(block.down), group);
}

// This rank's stage: some of the blocks, with the embeddings before the first and the output layer after the last.
struct ParallelModel : Pieces {
  ParallelModel(const Config& config, const distributed::Mesh& mesh)
      : Pieces(config), is_first(mesh.pipeline.rank() == 0), is_last(mesh.pipeline.rank() + 1 == mesh.pipeline.size()) {
    for (Block& block : blocks) split(block, config.width / config.heads, mesh.tensor);
    const Slice own = mesh.pipeline.share_of(std::ssize(blocks));
    own_blocks = std::span(blocks.begin() + own.start.value_or(0), blocks.begin() + own.stop.value_or(0));
  }

  FRIT_CALLABLE
  bool is_first, is_last;
  std::span<Block> own_blocks;

  Tensor forward(Tensor x) {
    if (is_first) x = embed(x);
    for (Block& block : own_blocks) x = block(x);
    return is_last ? predict(x) : x;
  }

  distributed::Stage stage() {
    distributed::Stage own{std::ref(*this)};
    for (Block& block : own_blocks) own.modules.push_back(&block);
    if (is_first) own.modules.insert(own.modules.end(), {&tokens(), &positions()});
    if (is_last) own.modules.insert(own.modules.end(), {&tokens(), &norm()});
    return own;
  }
};

}  // namespace gpt
