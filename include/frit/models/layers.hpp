#pragma once

#include <functional>

#include "frit/models/model.hpp"
#include "frit/quant.hpp"

// Layers of published models that `nn` lacks, and the way to replace a decoder's layers.
namespace frit::models {

/// A block that needs only one tensor, as the layers of `nn` do.
class FRIT_LLM_API SimpleBlock : public Block {
 public:
  Tensor operator()(const Tensor& x);
  Tensor forward(const Tensor& x, const Inputs& /*inputs*/) final { return compute(x); }

 protected:
  [[nodiscard]] virtual Tensor compute(const Tensor& x) const = 0;
};

/// GPT-2's linear layer, whose weight is [in, out].
class FRIT_LLM_API Conv1D final : public SimpleBlock {
 public:
  Conv1D(const Tensor& given_weight, const Tensor& given_bias) : weight(given_weight), bias(given_bias) {}

  void visit_members(nn::MemberVisitor& visitor) override { visitor.visit_all("weight, bias", weight, bias); }

  Parameter weight, bias;

 private:
  [[nodiscard]] Tensor compute(const Tensor& x) const override;
};

/// A frozen table of quantized vectors, looked up by index.
struct FRIT_LLM_API QuantizedEmbedding : nn::Module {
  QuantizedEmbedding(const quant::QuantizedMatrix& weight, DType result) : table(weight), dtype(result) {}

  quant::QuantizedLinear table;  ///< It holds the weight, and is the output layer of a model that ties the two.
  DType dtype;                   ///< Of the result.
  FRIT_MEMBERS(table)

  [[nodiscard]] Tensor forward(const Tensor& indices) const {
    return quant::embedding(indices, table.weight()).to(dtype);
  }
};

/// Calls `function` with each linear layer, embedding and norm of a decoder, and its name, such as
/// "model.layers.0.self_attn.q_proj". It may assign another layer, which may wrap the present one. A linear layer is an
/// `nn::Linear`, a `quant::QuantizedLinear` or a `Conv1D`.
FRIT_LLM_API void for_each_layer(nn::Module& model,
                                 const std::function<void(const std::string& name, nn::AnyLayer& layer)>& function);

}  // namespace frit::models
