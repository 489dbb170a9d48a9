#pragma once

#include <frit/nn/summary.hpp>
#include <future>
#include <typeindex>

#include "module_call.hpp"

// A C++ module as plain data, from which the package makes a Python module.
struct ModuleOutline {
  using Variables = std::vector<std::pair<std::string, std::optional<frit::Parameter>>>;

  std::string name;  // In its parent.
  std::string kind;
  nb::dict settings;
  Variables parameters, buffers;
  std::vector<ModuleOutline> children;
};

// For each bound type, what fills in an outline's kind and settings. Each extension module has its own.
inline auto& layer_describers() {
  static std::map<std::type_index, void (*)(frit::nn::Module&, ModuleOutline&)> describers;
  return describers;
}

class Outliner final : public frit::nn::MemberVisitor {
 public:
  static ModuleOutline of(frit::nn::Module& module) {
    Outliner outliner;
    layer_describers().at(typeid(module))(module, outliner.outline_);
    module.visit_members(outliner);
    return std::move(outliner.outline_);
  }

  void visit(std::string_view name, frit::Parameter& parameter) override { add(outline_.parameters, name, parameter); }
  void visit(std::string_view name, frit::nn::Buffer& buffer) override { add(outline_.buffers, name, buffer); }
  void visit(std::string_view name, frit::nn::Module& child) override {
    outline_.children.emplace_back(of(child)).name = name;
  }

 private:
  static void add(ModuleOutline::Variables& list, std::string_view name, const frit::Parameter& variable) {
    list.emplace_back(name, variable.defined() ? std::optional(variable) : std::nullopt);
  }

  ModuleOutline outline_;
};

// How a setting of type `T` is read from an attribute, and written to one.
template <class T>
struct Setting {
  static nb::object to_python(const T& value) { return nb::cast(value); }
  static bool from_python(nb::handle given, T& value) {
    if constexpr (std::is_same_v<T, bool>) {
      value = static_cast<bool>(nb::bool_(given));
      return true;
    } else {
      return nb::try_cast(given, value);
    }
  }
};

// Binds `Layer` as a class of the extension with the static functions `new` and `forward`. The Python class of that
// name derives from `NativeLayer`, and has the typed signature.
template <class Layer>
class BoundLayer {
 public:
  // `blank` makes any such layer. It serves those that were unpickled before one was constructed.
  BoundLayer(nb::module_& m, const char* name, Layer (*blank)() = nullptr) : class_(m, name) {
    table() = {.name = name, .blank = blank};
    layer_describers()[typeid(Layer)] = describe;
  }

  // An attribute that each call reads. `field` is a pointer to a member, or returns a reference.
  template <class Field>
  BoundLayer& setting(const char* name, Field field) {
    using Value = std::remove_cvref_t<std::invoke_result_t<Field, Layer&>>;
    fact(name, field);
    return before_call([name, field](Layer& layer, ModuleCall& call) {
      const nb::object given = call.attribute(name);
      if (!Setting<Value>::from_python(given, std::invoke(field, layer)))
        throw frit::ValueError(std::string(table().name) + ": " + name + " cannot be " + nb::repr(given).c_str());
    });
  }

  // An attribute that only informs.
  template <class Field>
  BoundLayer& fact(const char* name, Field field) {
    using Value = std::remove_cvref_t<std::invoke_result_t<Field, Layer&>>;
    table().facts.emplace_back(name,
                               [field](Layer& layer) { return Setting<Value>::to_python(std::invoke(field, layer)); });
    return *this;
  }

  BoundLayer& before_call(std::function<void(Layer&, ModuleCall&)> load) {
    table().loads.push_back(std::move(load));
    return *this;
  }

  // `make` returns a new layer.
  template <class Make>
  BoundLayer& constructor(Make make) {
    return bind_constructor(+make);
  }

  // `body` takes the layer, the call and the function's other arguments.
  template <class Body>
  BoundLayer& method(const char* name, Body body) {
    return bind_method(name, +body);
  }

  // For a layer from one tensor to another.
  BoundLayer& forward() {
    return method("forward", [](Layer& layer, ModuleCall& call, const TensorHandle& x) {
      return call.output(layer.forward(call.input(x)));
    });
  }

 private:
  struct Table {
    const char* name = nullptr;
    Layer (*blank)() = nullptr;
    std::vector<std::pair<const char*, std::function<nb::object(Layer&)>>> facts = {};
    std::vector<std::function<void(Layer&, ModuleCall&)>> loads = {};
    std::unique_ptr<Layer> prototype = {};
    std::vector<std::unique_ptr<Layer>> idle = {};
  };

  // It is guarded by the GIL, and never destroyed, since the library may be gone at exit.
  static Table& table() {
    static auto* const only = new Table;
    return *only;
  }

  static std::unique_ptr<Layer> empty_copy(Layer& layer) {
    const frit::detail::CloneScope copying;
    auto copy = std::make_unique<Layer>(layer);
    Emptier emptier(true);
    copy->visit_members(emptier);
    return copy;
  }

  static void describe(frit::nn::Module& module, ModuleOutline& outline) {
    auto& layer = static_cast<Layer&>(module);
    if (!table().prototype) table().prototype = empty_copy(layer);
    outline.kind = table().name;
    for (const auto& [name, read] : table().facts) outline.settings[name] = read(layer);
  }

  // On a thread of its own, so that the caller's trace, checkpoint and random sequence see nothing of it.
  static std::unique_ptr<Layer> new_prototype() {
    if (table().blank == nullptr) throw frit::ValueError(std::string(table().name) + " was never constructed");
    std::unique_ptr<Layer> made;
    const auto make = [&] {
      Layer layer = table().blank();
      made = empty_copy(layer);
    };
    std::async(std::launch::async, frit::detail::rehearse, make).get();
    return made;
  }

  // A layer without state, for the time of one call.
  class Loan {
   public:
    Loan() {
      Table& own = table();
      if (!own.prototype) own.prototype = new_prototype();
      if (own.idle.empty()) own.idle.push_back(empty_copy(*own.prototype));
      layer = std::move(own.idle.back());
      own.idle.pop_back();
    }
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;
    ~Loan() {
      Emptier emptier(false);
      layer->visit_members(emptier);
      table().idle.push_back(std::move(layer));
    }

    std::unique_ptr<Layer> layer;
  };

  template <class Argument>
  static auto described() {
    if constexpr (requires(std::remove_cvref_t<Argument> value) { value.has_value(); }) {
      return nb::arg().none();
    } else {
      return nb::arg();
    }
  }

  template <class... Args>
  BoundLayer& bind_constructor(Layer (*make)(Args...)) {
    class_.def_static(
        "new",
        [make](Args... args) {
          Layer layer = make(args...);
          return Outliner::of(layer);
        },
        described<Args>()...);
    return *this;
  }

  template <class Result, class... Args>
  BoundLayer& bind_method(const char* name, Result (*body)(Layer&, ModuleCall&, Args...)) {
    class_.def_static(
        name,
        [body](nb::handle self, Args... args) {
          ModuleCall call(self);
          const Loan loan;
          for (const auto& load : table().loads) load(*loan.layer, call);
          call.lend_to(*loan.layer);
          return body(*loan.layer, call, args...);
        },
        nb::arg(), described<Args>()...);
    return *this;
  }

  struct Tag {};
  nb::class_<Tag> class_;
};

// Runs a layer that may wait for the device or for other ranks.
template <class Layer, class... Args>
auto without_gil(Layer& layer, const Args&... args) {
  const Waiting waiting;
  return layer.forward(args...);
}

// What `MultiheadAttention` and `ParallelAttention` share. `Guard` lives while the layer computes.
template <class Guard, class Layer>
BoundLayer<Layer>& with_attention(BoundLayer<Layer>& bound) {
  return bound.setting("dropout", &Layer::dropout)
      .setting("add_zero_attn", &Layer::add_zero_attn)
      .setting("batch_first", &Layer::batch_first)
      .method("forward", [](Layer& layer, ModuleCall& call, const TensorHandle& query, const TensorHandle& key,
                            const TensorHandle& value, const MaybeHandle& padding, const MaybeHandle& mask,
                            bool is_causal, bool needs_weights, bool averages) {
        // One handle is read once, so that the layer can tell self-attention.
        const frit::Tensor& q = call.input(query);
        const frit::Tensor& k = key.is(query) ? q : call.input(key);
        const frit::Tensor& v = value.is(key) ? k : call.input(value);
        const frit::nn::AttentionMasks masks{call.input(padding), call.input(mask), is_causal, needs_weights, averages};
        const auto [output, weights] = [&] {
          [[maybe_unused]] const Guard guard;
          return layer.forward(q, k, v, masks);
        }();
        return std::pair{call.output(output), call.output_or_none(weights)};
      });
}
