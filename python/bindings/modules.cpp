// Modules in general, and the basic layers and norms.
#include <nanobind/stl/shared_ptr.h>

#include <frit/nn/activation.hpp>
#include <frit/nn/containers.hpp>
#include <frit/nn/layers.hpp>
#include <frit/nn/normalization.hpp>

#include "bound_layer.hpp"

using namespace frit;
using namespace frit::nn;

namespace {

// Shows the library the members of a Python module.
struct ModuleTree final : Module {
  using Children = std::vector<std::pair<std::string, std::shared_ptr<ModuleTree>>>;

  ModuleTree(NamedParameters trained, const NamedParameters& kept, Children below)
      : variables(std::move(trained)), children(std::move(below)) {
    for (const auto& [name, variable] : kept)
      static_cast<Parameter&>(buffers.emplace_back(name, Buffer()).second) = variable;
  }

  void visit_members(MemberVisitor& visitor) override {
    for (auto& [name, variable] : variables) visitor.visit(name, variable);
    for (auto& [name, variable] : buffers) visitor.visit(name, variable);
    for (auto& [name, child] : children) visitor.visit(name, *child);
  }

  NamedParameters variables;
  std::vector<std::pair<std::string, Buffer>> buffers;
  Children children;
};

template <int axis, class Layer>
std::int64_t weight_size(Layer& layer) {
  return layer.weight.shape()[axis];
}

template <class Layer>
bool has_weight(Layer& layer) {
  return layer.weight.defined();
}

template <class Layer>
void bind_dropout(nb::module_& m, const char* name) {
  BoundLayer<Layer>(m, name, [] { return Layer(); })
      .constructor([](double p) { return Layer(p); })
      .setting("p", &Layer::p)
      .forward();
}

void bind_basic_layers(nb::module_& m) {
  const BoundLayer<Sequential> only_outlined(m, "Sequential");
  BoundLayer<Linear>(m, "Linear", [] { return Linear(1, 1); })
      .constructor([](std::int64_t in, std::int64_t out, bool bias, const TensorOptions& options) {
        return Linear(in, out, {bias, options.dtype, options.device});
      })
      .fact("in_features", weight_size<1, Linear>)
      .fact("out_features", weight_size<0, Linear>)
      .forward();
  BoundLayer<Embedding>(m, "Embedding", [] { return Embedding(1, 1); })
      .constructor(
          [](std::int64_t rows, std::int64_t size, std::optional<std::int64_t> padding, const TensorOptions& options) {
            return Embedding(rows, size, {padding, options.dtype, options.device});
          })
      .fact("num_embeddings", weight_size<0, Embedding>)
      .fact("embedding_dim", weight_size<1, Embedding>)
      .setting("padding_idx", [](Embedding& layer) -> auto& { return layer.options.padding_idx; })
      .forward();
  BoundLayer<PReLU>(m, "PReLU", [] { return PReLU(); })
      .constructor([](std::int64_t count, double slope, const TensorOptions& options) {
        return PReLU(count, {slope, options.dtype, options.device});
      })
      .fact("num_parameters", weight_size<0, PReLU>)
      .forward();
  bind_dropout<Dropout>(m, "Dropout");
  bind_dropout<Dropout2d>(m, "Dropout2d");
}

template <class Layer>
void bind_running_norm(nb::module_& m, const char* name) {
  BoundLayer<Layer>(m, name, [] { return Layer(1); })
      .constructor([](std::int64_t channels, double eps, std::optional<double> momentum, bool affine, bool tracks,
                      const TensorOptions& options) {
        return Layer(channels, {eps, momentum, affine, tracks, options.dtype, options.device});
      })
      .fact("num_features",
            [](Layer& layer) {
              const Parameter& any = layer.weight.defined() ? layer.weight : layer.running_mean;
              return any.defined() ? any.shape()[0] : 0;
            })
      .fact("affine", has_weight<Layer>)
      .setting("eps", &Layer::eps)
      .setting("momentum", &Layer::momentum)
      .setting("track_running_stats", &Layer::track_running_stats)
      .forward();
}

void bind_norms(nb::module_& m) {
  BoundLayer<LayerNorm>(m, "LayerNorm", [] { return LayerNorm(1); })
      .constructor([](const Shape& shape, double eps, bool affine, bool bias, const TensorOptions& options) {
        return LayerNorm(shape, {eps, affine, bias, options.dtype, options.device});
      })
      .fact("elementwise_affine", has_weight<LayerNorm>)
      .setting("normalized_shape", &LayerNorm::normalized_shape)
      .setting("eps", &LayerNorm::eps)
      .forward();
  BoundLayer<RMSNorm>(m, "RMSNorm", [] { return RMSNorm(1); })
      .constructor([](const Shape& shape, std::optional<double> eps, bool affine, const TensorOptions& options) {
        return RMSNorm(shape, {eps, affine, options.dtype, options.device});
      })
      .fact("elementwise_affine", has_weight<RMSNorm>)
      .setting("normalized_shape", &RMSNorm::normalized_shape)
      .setting("eps", &RMSNorm::eps)
      .forward();
  BoundLayer<GroupNorm>(m, "GroupNorm", [] { return GroupNorm(1, 1); })
      .constructor(
          [](std::int64_t groups, std::int64_t channels, double eps, bool affine, const TensorOptions& options) {
            return GroupNorm(groups, channels, {eps, affine, options.dtype, options.device});
          })
      .fact("num_channels", [](GroupNorm& layer) { return has_weight(layer) ? weight_size<0>(layer) : 0; })
      .fact("affine", has_weight<GroupNorm>)
      .setting("num_groups", &GroupNorm::num_groups)
      .setting("eps", &GroupNorm::eps)
      .forward();
  bind_running_norm<BatchNorm1d>(m, "BatchNorm1d");
  bind_running_norm<BatchNorm2d>(m, "BatchNorm2d");
  bind_running_norm<BatchNorm3d>(m, "BatchNorm3d");
  bind_running_norm<InstanceNorm1d>(m, "InstanceNorm1d");
  bind_running_norm<InstanceNorm2d>(m, "InstanceNorm2d");
  bind_running_norm<InstanceNorm3d>(m, "InstanceNorm3d");
}

}  // namespace

void bind_modules(nb::module_& m) {
  const nb::class_<Module> base(m, "Module");
  nb::class_<ModuleTree, Module>(m, "ModuleTree")
      .def(nb::init<NamedParameters, const NamedParameters&, ModuleTree::Children>())
      .def_rw("variables", &ModuleTree::variables);
  nb::class_<ModuleOutline>(m, "ModuleOutline")
      .def_ro("name", &ModuleOutline::name)
      .def_ro("kind", &ModuleOutline::kind)
      .def_ro("settings", &ModuleOutline::settings)
      .def_ro("parameters", &ModuleOutline::parameters)
      .def_ro("buffers", &ModuleOutline::buffers)
      .def_ro("children", &ModuleOutline::children);
  m.def("outline_of", Outliner::of);  // For the components, whose models hold these layers.
  bind_basic_layers(m);
  bind_norms(m);
}
