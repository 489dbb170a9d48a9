// Recurrent, transformer, graph and quantized layers, and models.
#include <nanobind/stl/tuple.h>

#include <frit/models/resnet.hpp>
#include <frit/nn/graph.hpp>
#include <frit/nn/recurrent.hpp>
#include <frit/ops/creation.hpp>
#include <frit/quant.hpp>

#include "bound_layer.hpp"

using namespace frit;
using namespace frit::nn;
using quant::LoraLinear;
using quant::QuantizedLinear;

template <>
struct frit::detail::Binding<RecurrentBase> {
  template <class Layer, class Options>
  static void bind(nb::module_& m, const char* name) {
    const auto option = [](auto field) {
      return [field](Layer& layer) -> auto& { return layer.layout_.options.*field; };
    };
    BoundLayer<Layer>(m, name, [] { return Layer(1, 1); })
        .constructor([](std::int64_t input_size, std::int64_t hidden_size, std::int64_t layers, bool bias,
                        bool batch_first, double dropout, bool bidirectional, std::int64_t proj_size,
                        const TensorOptions& place) {
          Options options{.bias = bias, .dtype = place.dtype, .device = place.device};
          if constexpr (std::is_same_v<Options, RecurrentOptions>)
            options = {layers, bias, batch_first, dropout, bidirectional, proj_size, place.dtype, place.device};
          return Layer(input_size, hidden_size, options);
        })
        .setting("input_size", [](Layer& layer) -> auto& { return layer.layout_.input_size; })
        .setting("hidden_size", [](Layer& layer) -> auto& { return layer.layout_.hidden_size; })
        .setting("num_layers", option(&RecurrentOptions::num_layers))
        .setting("bias", option(&RecurrentOptions::bias))
        .setting("batch_first", option(&RecurrentOptions::batch_first))
        .setting("dropout", option(&RecurrentOptions::dropout))
        .setting("bidirectional", option(&RecurrentOptions::bidirectional))
        .setting("proj_size", option(&RecurrentOptions::proj_size))
        .before_call([](Layer& layer, ModuleCall&) {
          layer.variables_.clear();
          for (std::string& key : layer.layout_.parameter_names())
            layer.variables_.emplace_back(std::move(key), Parameter());
        })
        .method("forward",
                [](Layer& layer, ModuleCall& call, const TensorHandle& x, const MaybeHandle& h, const MaybeHandle& c) {
                  const auto [output, state] = layer.run(call.input(x), {call.input(h), call.input(c)});
                  return std::tuple(call.output_or_none(output), call.output(state.h), call.output_or_none(state.c));
                });
  }
};

template <>
struct frit::detail::Binding<GCNConv> {
  static void bind(nb::module_& m) {
    const auto option = [](auto field) { return [field](GCNConv& layer) -> auto& { return layer.options_.*field; }; };
    BoundLayer<GCNConv>(m, "GCNConv", [] { return GCNConv(1, 1); })
        .constructor([](std::int64_t in, std::int64_t out, bool improved, bool cached, bool loops, bool normalize,
                        bool bias, const TensorOptions& place) {
          return GCNConv(in, out, {improved, cached, loops, normalize, bias, place.dtype, place.device});
        })
        .setting("improved", option(&GCNConvOptions::improved))
        .setting("cached", option(&GCNConvOptions::cached))
        .setting("add_self_loops", option(&GCNConvOptions::add_self_loops))
        .setting("normalize", option(&GCNConvOptions::normalize))
        .method("forward", [](GCNConv& layer, ModuleCall& call, const TensorHandle& x, const Graph& graph,
                              const MaybeHandle& weights, const std::optional<sparse::Matrix>& cached) {
          layer.cached_ = cached;
          const TensorHandle output = call.output(without_gil(layer, call.input(x), graph, call.input(weights)));
          return std::pair(output, std::exchange(layer.cached_, std::nullopt));
        });
  }
};

template <>
struct frit::detail::Binding<SAGEConv> {
  static void bind(nb::module_& m) {
    BoundLayer<SAGEConv>(m, "SAGEConv", [] { return SAGEConv(1, 1); })
        .constructor([](std::int64_t sources, std::int64_t targets, std::int64_t out, bool normalize, bool root_weight,
                        bool project, bool bias, const TensorOptions& place) {
          return SAGEConv(
              sources, out,
              {Aggregation::Mean, normalize, root_weight, project, bias, targets, place.dtype, place.device});
        })
        .setting("normalize", [](SAGEConv& layer) -> auto& { return layer.options_.normalize; })
        .before_call([](SAGEConv& layer, ModuleCall& call) {
          layer.options_.project = !call.attribute("lin").is_none();
          layer.options_.root_weight = !call.attribute("lin_r").is_none();
        })
        .method("forward", [](SAGEConv& layer, ModuleCall& call, const TensorHandle& sources,
                              const MaybeHandle& targets, const Graph& graph, Aggregation aggregation) {
          layer.options_.aggr = aggregation;
          return call.output(without_gil(layer, call.input(sources), call.input(targets), graph));
        });
  }
};

template <>
struct frit::detail::Binding<QuantizedLinear> {
  static QuantizedLinear blank() { return QuantizedLinear(quant::quantize(zeros({1, 1}))); }

  static void bind(nb::module_& m) {
    BoundLayer<QuantizedLinear>(m, "QuantizedLinear", blank)
        .constructor([](const quant::QuantizedMatrix& weight, const MaybeTensor& bias) {
          return QuantizedLinear(weight, or_undefined(bias));
        })
        .setting("out_features", [](QuantizedLinear& layer) -> auto& { return layer.shape_[0]; })
        .setting("in_features", [](QuantizedLinear& layer) -> auto& { return layer.shape_[1]; })
        .setting("bits", [](QuantizedLinear& layer) -> auto& { return layer.scheme_.bits; })
        .setting("group_size", [](QuantizedLinear& layer) -> auto& { return layer.scheme_.group_size; })
        .fact("_format", [](QuantizedLinear& layer) { return static_cast<int>(layer.scheme_.format); })
        .before_call([](QuantizedLinear& layer, ModuleCall& call) {
          layer.scheme_.format = static_cast<quant::Format>(nb::cast<int>(call.attribute("_format")));
        })
        .method("weight", [](QuantizedLinear& layer, ModuleCall&) { return layer.weight(); })
        .forward();
  }
};

template <>
struct frit::detail::Binding<LoraLinear> {
  static void bind(nb::module_& m) {
    BoundLayer<LoraLinear>(m, "LoraLinear", [] { return LoraLinear(Binding<QuantizedLinear>::blank()); })
        .constructor([](const quant::QuantizedMatrix& weight, std::int64_t rank, std::optional<double> alpha) {
          return LoraLinear(QuantizedLinear(weight), {rank, alpha});
        })
        .setting("scaling", &LoraLinear::scaling_)
        .forward();
  }
};

namespace {

void bind_transformer_layers(nb::module_& m) {
  BoundLayer<SwiGLU>(m, "SwiGLU", [] { return SwiGLU(1, 1); })
      .constructor([](std::int64_t features, std::int64_t hidden, bool bias, const TensorOptions& place) {
        return SwiGLU(features, hidden, {bias, place.dtype, place.device});
      })
      .forward();

  using Attention = MultiheadAttention;
  const auto size_taken = [](const Parameter Attention::* own) {
    return [own](Attention& layer) { return ((layer.*own).defined() ? layer.*own : layer.in_proj_weight).shape()[1]; };
  };
  BoundLayer<Attention> attention(m, "MultiheadAttention", [] { return Attention(1, 1); });
  with_attention<std::monostate>(attention)
      .constructor([](std::int64_t size, std::int64_t heads, double dropout, bool bias, bool learned_key, bool zero_key,
                      std::optional<std::int64_t> key_size, std::optional<std::int64_t> value_size, bool batch_first,
                      const TensorOptions& place) {
        return Attention(
            size, heads,
            {dropout, bias, learned_key, zero_key, key_size, value_size, batch_first, place.dtype, place.device});
      })
      .fact("embed_dim", size_taken(&Attention::q_proj_weight))
      .fact("kdim", size_taken(&Attention::k_proj_weight))
      .fact("vdim", size_taken(&Attention::v_proj_weight))
      .fact("head_dim", [](Attention& layer) { return layer.out_proj.weight.shape()[0] / layer.num_heads; })
      .setting("num_heads", &Attention::num_heads);

  using Encoder = TransformerEncoderLayer;
  BoundLayer<Encoder>(m, "TransformerEncoderLayer", [] { return Encoder(1, 1); })
      .constructor([](std::int64_t size, std::int64_t heads, std::int64_t hidden, double dropout, double eps,
                      bool batch_first, bool norm_first, bool bias, const TensorOptions& place) {
        return Encoder(size, heads,
                       {hidden, dropout, relu, eps, batch_first, norm_first, bias, place.dtype, place.device});
      })
      .setting("norm_first", &Encoder::norm_first)
      .method("forward", [](Encoder& layer, ModuleCall& call, const TensorHandle& x, const MaybeHandle& padding,
                            const MaybeHandle& mask, bool is_causal) {
        layer.activation = [&call](const Tensor& hidden) { return call.apply(call.attribute("activation"), hidden); };
        return call.output(layer.forward(call.input(x), {call.input(padding), call.input(mask), is_causal}));
      });
}

template <class Block>
void bind_block(nb::module_& m, const char* name) {
  BoundLayer<Block>(m, name, [] { return Block(1, 1); })
      .constructor([](std::int64_t in, std::int64_t width, std::int64_t stride, const TensorOptions& place) {
        return Block(in, width, stride, {.dtype = place.dtype, .device = place.device});
      })
      .forward();
}

void bind_models(nb::module_& m) {
  using models::ResNet;
  bind_block<models::BasicBlock>(m, "BasicBlock");
  bind_block<models::Bottleneck>(m, "Bottleneck");
  BoundLayer<ResNet>(m, "ResNet", [] { return ResNet(18); })
      .constructor([](int depth, std::int64_t classes, bool zero_init_residual, const TensorOptions& place) {
        return ResNet(depth, {classes, zero_init_residual, place.dtype, place.device});
      })
      .method("features", [](ResNet& model, ModuleCall& call, const TensorHandle& images) {
        return call.output(model.features(call.input(images)));
      });
}

}  // namespace

void bind_composite_layers(nb::module_& m) {
  using Recurrent = detail::Binding<RecurrentBase>;
  Recurrent::bind<LSTM, RecurrentOptions>(m, "LSTM");
  Recurrent::bind<GRU, RecurrentOptions>(m, "GRU");
  Recurrent::bind<LSTMCell, RecurrentCellOptions>(m, "LSTMCell");
  Recurrent::bind<GRUCell, RecurrentCellOptions>(m, "GRUCell");
  detail::Binding<GCNConv>::bind(m);
  detail::Binding<SAGEConv>::bind(m);
  detail::Binding<QuantizedLinear>::bind(m);
  detail::Binding<LoraLinear>::bind(m);
  bind_transformer_layers(m);
  bind_models(m);
}
