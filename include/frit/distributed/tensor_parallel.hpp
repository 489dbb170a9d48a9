#pragma once

#include "frit/distributed/group.hpp"
#include "frit/nn/transformer.hpp"

// The ranks of a group work on the same examples, each with a part of a layer. Between such layers all of them hold the
// same values and have the same loss, so they need the same weights and random state to begin with.
namespace frit::distributed {

/// How an axis is shared out.
struct Split {
  std::int64_t parts = 1;  ///< It holds so many things side by side, such as queries, keys and values, each shared out.
  std::int64_t unit = 1;   ///< So many neighbours stay together, such as the features of a head.
};

/// Keeps only this rank's share of the axis. Clipping and checkpoints know where the rest is.
FRIT_DISTRIBUTED_API void split_parameter(const Parameter& parameter, std::int64_t axis, const Group& group,
                                          const Split& split = {});

/// `x`, which all ranks hold and each uses for its own share. Its gradient is summed.
FRIT_DISTRIBUTED_API Tensor copy_to_group(const Tensor& x, const Group& group);
/// The sum of the ranks' partial results. Its gradient is passed on as it is.
FRIT_DISTRIBUTED_API Tensor reduce_from_group(const Tensor& x, const Group& group);
/// This rank's share of an axis of `x`, which all ranks hold.
FRIT_DISTRIBUTED_API Tensor scatter_to_group(const Tensor& x, std::int64_t axis, const Group& group,
                                             const Split& split = {});
/// The reverse: joins the shares of an axis of size `total`.
FRIT_DISTRIBUTED_API Tensor gather_from_group(const Tensor& x, std::int64_t axis, std::int64_t total,
                                              const Group& group, const Split& split = {});

struct ColumnParallelOptions {
  Split split = {};
  bool gather_output = false;
};

/// A linear layer of which each rank computes a share of the output features.
class FRIT_DISTRIBUTED_API ColumnParallelLinear : public nn::Module {
 public:
  ColumnParallelLinear(nn::Linear layer, Group group, const ColumnParallelOptions& options = {});

  Parameter weight;
  Parameter bias;
  FRIT_MEMBERS(weight, bias)

  [[nodiscard]] Tensor forward(const Tensor& x) const;

 private:
  friend struct detail::Binding<ColumnParallelLinear>;

  Group group_;
  ColumnParallelOptions options_;
  std::int64_t out_features_;
};

struct RowParallelOptions {
  Split split = {};
  bool input_is_parallel = true;  ///< Each rank is given only its share.
};

/// A linear layer of which each rank reads a share of the input features. All get the whole output.
class FRIT_DISTRIBUTED_API RowParallelLinear : public nn::Module {
 public:
  RowParallelLinear(nn::Linear layer, Group group, const RowParallelOptions& options = {});

  Parameter weight;
  Parameter bias;
  FRIT_MEMBERS(weight, bias)

  [[nodiscard]] Tensor forward(const Tensor& x) const;

 private:
  friend struct detail::Binding<RowParallelLinear>;

  Group group_;
  RowParallelOptions options_;
};

/// `nn::MultiheadAttention`, of which each rank computes some heads.
class FRIT_DISTRIBUTED_API ParallelAttention : public nn::Module {
 public:
  ParallelAttention(nn::MultiheadAttention layer, const Group& group);

  std::int64_t num_heads;  ///< Of all ranks.
  double dropout;
  bool add_zero_attn;
  bool batch_first;
  Parameter in_proj_weight, q_proj_weight, k_proj_weight, v_proj_weight, in_proj_bias, bias_k, bias_v;
  RowParallelLinear out_proj;
  FRIT_MEMBERS(in_proj_weight, q_proj_weight, k_proj_weight, v_proj_weight, in_proj_bias, bias_k, bias_v, out_proj)

  nn::AttentionResult forward(const Tensor& query, const Tensor& key, const Tensor& value,
                              const nn::AttentionMasks& masks = {});

 private:
  friend struct detail::Binding<ParallelAttention>;

  Group group_;
};

}  // namespace frit::distributed
