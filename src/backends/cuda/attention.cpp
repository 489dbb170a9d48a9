// cuDNN recognises flash attention as one particular graph of plain operations, so their order here is not free.
#include <algorithm>
#include <limits>

#include "backends/cuda/attention_defects.hpp"
#include "backends/cuda/capabilities.hpp"
#include "backends/cuda/cudnn.hpp"
#include "core/settings.hpp"

namespace frit::cuda {
namespace {

using cudnn::Descriptor;
using cudnn::Tensor;
using kernel::Attention;

Shape turned(const Shape& values) { return permuted(values, {0, 1, 3, 2}); }

class AttentionGraph {
 public:
  AttentionGraph(cudnn::Graph& graph, const Attention& op, const kernel::AnchorOp& anchor)
      : graph_(graph), op_(op), anchor_(anchor), narrow_(cudnn::type_of(anchor.inputs[0].dtype)) {}

  void add_forward() {
    const Tensor scores =
        masked_scores(input(Attention::Query, queries(op_.size)), transposed_input(Attention::Key, op_.size));
    const Tensor top = reduce(CUDNN_REDUCE_TENSOR_MAX, scores, wide(queries(1)));
    const Tensor weights = apply(CUDNN_POINTWISE_EXP, {apply(CUDNN_POINTWISE_SUB, {scores, top})});
    const Tensor total = reduce(CUDNN_REDUCE_TENSOR_ADD, weights, wide(queries(1)));
    apply_into(output(1, queries(1)), CUDNN_POINTWISE_ADD, {top, apply(CUDNN_POINTWISE_LOG, {total})});
    const Tensor shares = narrow(queries(op_.keys));
    if (op_.dropout > 0) {
      const Tensor kept = times(apply(CUDNN_POINTWISE_DIV, {weights, total}), draw());
      apply_into(shares, CUDNN_POINTWISE_MUL, {kept, graph_.constant(op_.dropout_scale())});
    } else {
      apply_into(shares, CUDNN_POINTWISE_DIV, {weights, total});
    }
    multiply(shares, input(Attention::Value, keys(op_.value_size)), output(0, queries(op_.value_size)));
  }

  void add_gradient() {
    const std::optional<Tensor> kept = op_.dropout > 0 ? std::optional(draw()) : std::nullopt;
    const std::optional<Tensor> kept_scale = kept ? std::optional(graph_.constant(op_.dropout_scale())) : std::nullopt;
    const auto maybe_times = [&](const Tensor& a, const std::optional<Tensor>& b) { return b ? times(a, *b) : a; };
    const Tensor query = input(Attention::Query, queries(op_.size));
    const Tensor key = transposed_input(Attention::Key, op_.size);
    const Tensor incoming = input(Attention::OutputGradient, queries(op_.value_size));
    const Tensor products = times(incoming, input(Attention::Output, queries(op_.value_size)));
    const Tensor sums = reduce(CUDNN_REDUCE_TENSOR_ADD, products, wide(queries(1)));
    const Tensor deltas =
        apply_into(graph_.scratch(queries(1)), CUDNN_POINTWISE_MUL, {sums, graph_.constant(1 - op_.dropout)});
    const Tensor scores = masked_scores(query, key, input(Attention::LogSum, queries(1)));
    const Tensor weights = apply(CUDNN_POINTWISE_EXP, {scores});
    sum_over_queries(maybe_times(maybe_times(weights, kept), kept_scale), incoming, output(2, keys(op_.value_size)));

    Tensor slopes = multiply(incoming, transposed_input(Attention::Value, op_.value_size), wide(queries(op_.keys)));
    slopes = times(apply(CUDNN_POINTWISE_SUB, {maybe_times(slopes, kept), deltas}), weights);
    slopes = times(maybe_times(slopes, kept_scale), scale_);
    sum_over_queries(slopes, query, output(1, keys(op_.size)));
    const Tensor changes = multiply(slopes, transpose(key, CUDNN_DATA_FLOAT), graph_.scratch(queries(op_.size)));
    apply_into(output(0, queries(op_.size)), CUDNN_POINTWISE_IDENTITY, {changes});
  }

 private:
  [[nodiscard]] Shape queries(std::int64_t columns) const { return {op_.batch, op_.heads, op_.queries, columns}; }
  [[nodiscard]] Shape keys(std::int64_t columns) const { return {op_.batch, op_.key_heads, op_.keys, columns}; }

  // cuDNN checks the strides of axes of size 1 too.
  static Strides tidy(const Shape& shape, Strides strides) {
    for (std::size_t axis = 0; axis < 3; ++axis) {
      if (shape[axis] == 1) strides[axis] = dense_strides(shape)[axis];
    }
    return strides;
  }

  Tensor input(std::size_t i, const Shape& shape) {
    return graph_.operand(i, anchor_.inputs[i].dtype, shape, tidy(shape, anchor_.inputs[i].strides));
  }
  Tensor transposed_input(std::size_t i, std::int64_t size) {
    return graph_.operand(i, anchor_.inputs[i].dtype, turned(keys(size)),
                          turned(tidy(keys(size), anchor_.inputs[i].strides)));
  }
  Tensor output(std::size_t i, const Shape& shape) {
    return graph_.operand(anchor_.inputs.size() + i, anchor_.outputs[i].dtype, shape,
                          tidy(shape, anchor_.outputs[i].strides));
  }
  Tensor wide(const Shape& shape, cudnnDataType_t type = CUDNN_DATA_FLOAT) {
    return graph_.intermediate(shape, dense_strides(shape), type);
  }
  Tensor narrow(const Shape& shape) { return wide(shape, narrow_); }

  Tensor apply_into(Tensor result, cudnnPointwiseMode_t mode, const std::vector<Tensor>& operands,
                    std::int64_t axis = -1) {
    static constexpr std::array ports{CUDNN_ATTR_OPERATION_POINTWISE_XDESC, CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
                                      CUDNN_ATTR_OPERATION_POINTWISE_TDESC};
    Descriptor function(CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
    function.set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode)
        .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE,
             mode == CUDNN_POINTWISE_CMP_GE ? CUDNN_DATA_BOOLEAN : CUDNN_DATA_FLOAT);
    if (axis >= 0) function.set(CUDNN_ATTR_POINTWISE_AXIS, axis);
    Descriptor operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
    operation.set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, function.finalize());
    for (std::size_t i = 0; i < operands.size(); ++i) operation.set(ports[i], operands[i].descriptor);
    graph_.add(operation.set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, result.descriptor));
    return result;
  }

  Tensor apply(cudnnPointwiseMode_t mode, const std::vector<Tensor>& operands) {
    return apply_into(wide(operands[0].shape), mode, operands);
  }
  Tensor times(const Tensor& a, const Tensor& b) { return apply(CUDNN_POINTWISE_MUL, {a, b}); }

  Tensor reduce(cudnnReduceTensorOp_t kind, const Tensor& source, Tensor result) {
    Descriptor reduction(CUDNN_BACKEND_REDUCTION_DESCRIPTOR);
    reduction.set(CUDNN_ATTR_REDUCTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
        .set(CUDNN_ATTR_REDUCTION_OPERATOR, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE, kind);
    graph_.add(Descriptor(CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR)
                   .set(CUDNN_ATTR_OPERATION_REDUCTION_DESC, reduction.finalize())
                   .set(CUDNN_ATTR_OPERATION_REDUCTION_XDESC, source.descriptor)
                   .set(CUDNN_ATTR_OPERATION_REDUCTION_YDESC, result.descriptor));
    return result;
  }

  Tensor multiply(const Tensor& a, const Tensor& b, Tensor result) {
    Descriptor product(CUDNN_BACKEND_MATMUL_DESCRIPTOR);
    product.set(CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT);
    graph_.add(Descriptor(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR)
                   .set(CUDNN_ATTR_OPERATION_MATMUL_ADESC, a.descriptor)
                   .set(CUDNN_ATTR_OPERATION_MATMUL_BDESC, b.descriptor)
                   .set(CUDNN_ATTR_OPERATION_MATMUL_CDESC, result.descriptor)
                   .set(CUDNN_ATTR_OPERATION_MATMUL_DESC, product.finalize()));
    return result;
  }

  Tensor transpose(const Tensor& source, cudnnDataType_t type) {
    Tensor result = graph_.intermediate(turned(source.shape), turned(source.strides), type);
    graph_.add(Descriptor(CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR)
                   .set(CUDNN_ATTR_OPERATION_RESHAPE_XDESC, source.descriptor)
                   .set(CUDNN_ATTR_OPERATION_RESHAPE_YDESC, result.descriptor));
    return result;
  }

  // 1 for the weights that stay.
  Tensor draw() {
    const Shape ones{1, 1, 1, 1};
    const std::size_t seeds = anchor_.inputs.size() - 1;
    Descriptor distribution(CUDNN_BACKEND_RNG_DESCRIPTOR);
    distribution.set(CUDNN_ATTR_RNG_DISTRIBUTION, CUDNN_TYPE_RNG_DISTRIBUTION, CUDNN_RNG_DISTRIBUTION_BERNOULLI)
        .set(CUDNN_ATTR_RNG_BERNOULLI_DIST_PROBABILITY, CUDNN_TYPE_DOUBLE, 1 - op_.dropout);
    Tensor result = wide(queries(op_.keys));
    graph_.add(Descriptor(CUDNN_BACKEND_OPERATION_RNG_DESCRIPTOR)
                   .set(CUDNN_ATTR_OPERATION_RNG_YDESC, result.descriptor)
                   .set(CUDNN_ATTR_OPERATION_RNG_SEED, graph_.operand(seeds, int64, ones, ones).descriptor)
                   .set(CUDNN_ATTR_OPERATION_RNG_DESC, distribution.finalize())
                   .set(CUDNN_ATTR_OPERATION_RNG_OFFSET_DESC, graph_.operand(seeds, int64, ones, ones, 8).descriptor));
    return result;
  }

  Tensor masked_scores(const Tensor& query, const Tensor& key, const std::optional<Tensor>& log_sums = {}) {
    const Shape shape = queries(op_.keys);
    Tensor scores = times(multiply(query, key, wide(shape)), scale_);
    if (op_.masked) {
      Shape distinct = shape;
      for (std::size_t axis = 0; axis < 2; ++axis) {
        if (anchor_.inputs[op_.mask_input()].strides[axis] == 0) distinct[axis] = 1;
      }
      scores = apply(CUDNN_POINTWISE_ADD, {scores, input(op_.mask_input(), distinct)});
    }
    if (log_sums) scores = apply(CUDNN_POINTWISE_SUB, {scores, *log_sums});
    if (!op_.causal) return scores;
    const Tensor rows = apply_into(wide(shape, CUDNN_DATA_INT32), CUDNN_POINTWISE_GEN_INDEX, {scores}, 2);
    const Tensor columns = apply_into(wide(shape, CUDNN_DATA_INT32), CUDNN_POINTWISE_GEN_INDEX, {scores}, 3);
    const Tensor visible = apply_into(wide(shape, CUDNN_DATA_BOOLEAN), CUDNN_POINTWISE_CMP_GE, {rows, columns});
    return apply(CUDNN_POINTWISE_BINARY_SELECT,
                 {scores, graph_.constant(-std::numeric_limits<double>::infinity()), visible});
  }

  // The transpose of `weights` times `rows`, summed over the heads that share keys.
  void sum_over_queries(const Tensor& weights, const Tensor& rows, const Tensor& result) {
    const Tensor by_key = transpose(weights, narrow_);
    if (op_.heads == op_.key_heads) {
      multiply(by_key, rows, result);
    } else {
      reduce(CUDNN_REDUCE_TENSOR_ADD, multiply(by_key, rows, narrow({op_.batch, op_.heads, op_.keys, rows.shape[3]})),
             result);
    }
  }

  cudnn::Graph& graph_;
  const Attention& op_;
  const kernel::AnchorOp& anchor_;
  cudnnDataType_t narrow_;
  Tensor scale_ = graph_.constant(op_.scale);
};

bool suits_cudnn(const Attention& op, const kernel::AnchorOp& anchor) {
  const DType dtype = anchor.inputs[0].dtype;
  if (!has_cudnn_sizes(op, dtype)) return false;
  if (op.dropout == 1 || op.scale <= 0 || op.splits_log_sums || op.is_local() || op.softcap > 0) return false;
  if (!op.masked) return true;
  const kernel::Operand& mask = anchor.inputs[op.mask_input()];
  const auto is_whole_vectors = [](std::int64_t stride) { return stride >= 0 && stride % 8 == 0; };
  return mask.dtype == dtype && mask.offset.is_aligned() && mask.strides[3] == 1 &&
         std::all_of(mask.strides.begin(), mask.strides.end() - 1, is_whole_vectors);
}

std::shared_ptr<LibraryCall> try_plan(Gpu& gpu, const Attention& op, const kernel::AnchorOp& anchor) {
  constexpr int ampere = 80;  // The first with its kernels.
  if (gpu.architecture() < ampere || cudnn_has_defect(op, cudnn::version(), gpu.architecture())) return nullptr;
  auto graph = std::make_shared<cudnn::Graph>(gpu);
  AttentionGraph builder(*graph, op, anchor);
  op.gradient ? builder.add_gradient() : builder.add_forward();
  kernel::Launch launch{.anchor = anchor};
  launch.anchor->op = op;
  if (graph->plan({}, 1, problem_key(launch))) return graph;
  if (settings().dump) log_message("cuDNN has no kernel for this attention");
  return nullptr;
}

// The other pass of the same attention, with gradients laid out like their tensors.
std::pair<Attention, kernel::AnchorOp> other_pass(Attention op, kernel::AnchorOp anchor) {
  const auto results = anchor.inputs.begin() + Attention::Output;
  if (op.gradient) {
    anchor.outputs = {results[0], results[1]};
    anchor.inputs.erase(results, results + 3);
  } else {
    anchor.inputs.insert(results, {anchor.outputs[0], anchor.outputs[1], anchor.outputs[0]});
    anchor.outputs.assign(anchor.inputs.begin(), anchor.inputs.begin() + 3);
  }
  op.gradient = !op.gradient;
  return {op, anchor};
}

}  // namespace

std::shared_ptr<LibraryCall> make_call(Gpu& gpu, const Attention& op, const kernel::AnchorOp& anchor,
                                       bool deterministic) {
  // cuDNN adds up the queries' gradient with atomics.
  if (deterministic || !suits_cudnn(op, anchor)) return nullptr;
  // It also draws a dropout mask of its own, so it takes both passes or neither.
  if (op.dropout > 0) {
    const auto [other, its_anchor] = other_pass(op, anchor);
    if (!try_plan(gpu, other, its_anchor)) return nullptr;
  }
  return try_plan(gpu, op, anchor);
}

}  // namespace frit::cuda
