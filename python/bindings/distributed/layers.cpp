#include "layers.hpp"

#include <frit/distributed.hpp>

#include "../bound_layer.hpp"

using namespace frit;
using namespace frit::distributed;

template <>
struct Setting<Group> {
  static nb::object to_python(const Group& group) {
    return nb::module_::import_("frit.distributed._group").attr("_adopted")(group);
  }
  static bool from_python(nb::handle given, Group& group) {
    return nb::try_cast(nb::getattr(given, "_group", nb::none()), group);
  }
};

namespace {

// A layer without parameters, made without a draw from the caller's random sequence.
template <class Layer>
Layer blank() {
  std::unique_ptr<Layer> layer;
  detail::rehearse([&] { layer = std::make_unique<Layer>(1, 1); });
  Emptier emptier(true);
  layer->visit_members(emptier);
  return std::move(*layer);
}

// A layer with the parameters of the Python one, which the parallel layer then splits.
nn::Linear linear_like(nb::handle python) {
  nn::Linear layer = blank<nn::Linear>();
  ModuleCall(python).lend_to(layer);
  return layer;
}

template <class Layer>
TensorHandle forward(Layer& layer, ModuleCall& call, const TensorHandle& x) {
  return call.output(without_gil(layer, call.input(x)));
}

}  // namespace

template <>
struct frit::detail::Binding<ColumnParallelLinear> {
  static void bind(nb::module_& m) {
    using Layer = ColumnParallelLinear;
    BoundLayer<Layer>(m, "ColumnParallelLinear")
        .constructor([](nb::handle python, const Group& group, Split split, bool gathers) {
          nn::Linear layer = linear_like(python);
          const Waiting waiting;
          return Layer(std::move(layer), group, {split, gathers});
        })
        .fact("in_features", [](Layer& layer) { return layer.weight.shape()[1]; })
        .setting("out_features", &Layer::out_features_)
        .setting("group", &Layer::group_)
        .setting("gather_output", [](Layer& layer) -> auto& { return layer.options_.gather_output; })
        .setting("_parts", [](Layer& layer) -> auto& { return layer.options_.split.parts; })
        .setting("_unit", [](Layer& layer) -> auto& { return layer.options_.split.unit; })
        .method("forward", forward<Layer>);
  }
};

template <>
struct frit::detail::Binding<RowParallelLinear> {
  static void bind(nb::module_& m) {
    using Layer = RowParallelLinear;
    BoundLayer<Layer>(m, "RowParallelLinear")
        .constructor([](nb::handle python, const Group& group, Split split, bool is_parallel) {
          nn::Linear layer = linear_like(python);
          const Waiting waiting;
          return Layer(std::move(layer), group, {split, is_parallel});
        })
        .fact("out_features", [](Layer& layer) { return layer.weight.shape()[0]; })
        .setting("group", &Layer::group_)
        .setting("input_is_parallel", [](Layer& layer) -> auto& { return layer.options_.input_is_parallel; })
        .setting("_parts", [](Layer& layer) -> auto& { return layer.options_.split.parts; })
        .setting("_unit", [](Layer& layer) -> auto& { return layer.options_.split.unit; })
        .method("forward", forward<Layer>);
  }
};

template <>
struct frit::detail::Binding<ParallelAttention> {
  static void bind(nb::module_& m) {
    using Layer = ParallelAttention;
    BoundLayer<Layer> bound(m, "ParallelAttention");
    with_attention<Waiting>(bound)
        .constructor([](nb::handle python, const Group& group) {
          auto whole = blank<nn::MultiheadAttention>();
          ModuleCall(python).lend_to(whole);
          whole.out_proj = linear_like(python.attr("out_proj"));
          whole.num_heads = nb::cast<std::int64_t>(python.attr("num_heads"));
          const Waiting waiting;
          return Layer(std::move(whole), group);
        })
        .setting("_all_heads", &Layer::num_heads)
        .setting("group", &Layer::group_);
  }
};

void bind_parallel_layers(nb::module_& m) {
  detail::Binding<ColumnParallelLinear>::bind(m);
  detail::Binding<RowParallelLinear>::bind(m);
  detail::Binding<ParallelAttention>::bind(m);
}
