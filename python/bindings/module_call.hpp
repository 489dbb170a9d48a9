#pragma once

#include <frit/nn/module.hpp>
#include <frit/nn/transformer.hpp>
#include <list>
#include <map>

#include "casters.hpp"
#include "waiting.hpp"

// A Python module keeps its state in its attributes, which is what makes it open to assignment, subclasses and pickle.
// For a call, a C++ module borrows that state, and its calls of children go to the Python children.

template <>
struct frit::detail::Binding<frit::nn::Module> {
  static Delegate& delegate(nn::Module& module) { return module.delegate_; }
  static bool& training(nn::Module& module) { return module.training_; }
};

inline bool is_any_object(PyObject* /*object*/) { return true; }

// The package's tensor. Converting it reports what else was given.
struct TensorHandle : nb::object {
  NB_OBJECT_DEFAULT(TensorHandle, object, "frit.Tensor", is_any_object)
};

using MaybeHandle = std::optional<TensorHandle>;

// The functions of `frit/nn/_native.py` that these bindings call.
struct Package {
  static const Package& get() {
    static const Package* package = nullptr;  // Guarded by the GIL. It must outlive the interpreter.
    if (package == nullptr) package = new Package(nb::module_::import_("frit.nn._native"));
    return *package;
  }

  explicit Package(const nb::module_& m)
      : tensor_type(m.attr("Tensor")),
        raw(m.attr("raw")),
        wrap(m.attr("wrap")),
        parameter_of(m.attr("parameter_of")),
        buffer_of(m.attr("buffer_of")) {}

  nb::object tensor_type, raw, wrap, parameter_of, buffer_of;
};

// Takes away a module's parameters and buffers, and those of all below it if asked.
class Emptier final : public frit::nn::MemberVisitor {
 public:
  explicit Emptier(bool is_deep) : is_deep_(is_deep) {}

  void visit(std::string_view, frit::Parameter& parameter) override { parameter = frit::Parameter(); }
  void visit(std::string_view, frit::nn::Buffer& buffer) override { buffer = frit::nn::Buffer(); }
  void visit(std::string_view, frit::nn::Module& child) override {
    if (is_deep_) child.visit_members(*this);
  }

 private:
  bool is_deep_;
};

// One call of a C++ module on behalf of the Python module `self`.
class ModuleCall final : public frit::nn::MemberVisitor {
 public:
  explicit ModuleCall(nb::handle self) : self_(self) {}

  // Python's attribute caches serve only interned names.
  [[nodiscard]] nb::object attribute(std::string_view name) const {
    static auto* const interned = new std::map<std::string, PyObject*, std::less<>>;  // Guarded by the GIL.
    auto found = interned->find(name);
    if (found == interned->end())
      found = interned->emplace(name, PyUnicode_InternFromString(std::string(name).c_str())).first;
    return nb::getattr(self_, found->second);
  }

  // Gives `module` the mode, parameters, buffers and children of `self`.
  void lend_to(frit::nn::Module& module) {
    Access::training(module) = static_cast<bool>(nb::bool_(attribute("training")));
    module.visit_members(*this);
  }

  const frit::Tensor& input(const TensorHandle& handle) { return inputs_.emplace_back(value_of(handle), handle).value; }
  const frit::Tensor& input(const MaybeHandle& handle) {
    return handle ? input(*handle) : inputs_.emplace_back().value;
  }

  // A tensor that came from Python goes back as the same object, so that it keeps sharing writes with its views.
  TensorHandle output(const frit::Tensor& value) {
    if (latest_.holds(value)) return latest_.handle;
    for (const Known& known : inputs_) {
      if (known.holds(value)) return known.handle;
    }
    latest_ = {value, nb::borrow<TensorHandle>(package_.wrap(value))};
    return latest_.handle;
  }
  MaybeHandle output_or_none(const frit::Tensor& value) {
    return value.defined() ? MaybeHandle(output(value)) : std::nullopt;
  }

  // Calls a Python function of one tensor.
  frit::Tensor apply(nb::handle function, const frit::Tensor& x) { return returned(function(output(x))); }

  void visit(std::string_view name, frit::Parameter& parameter) override {
    const nb::object member = attribute(name);
    if (!member.is_none()) parameter = nb::cast<frit::Parameter>(package_.parameter_of(member));
  }
  void visit(std::string_view name, frit::nn::Buffer& buffer) override {
    const nb::object member = attribute(name);
    if (!member.is_none())
      static_cast<frit::Parameter&>(buffer) = nb::cast<frit::Parameter>(package_.buffer_of(member));
  }
  void visit(std::string_view name, frit::nn::Module& child) override {
    Access::delegate(child) = [this, number = children_.size()](Arguments arguments,
                                                                frit::detail::AnyReference result) {
      call_child(number, arguments, result);
    };
    children_.push_back(attribute(name));
  }

 private:
  using Access = frit::detail::Binding<frit::nn::Module>;
  using Arguments = std::span<const frit::detail::AnyReference>;

  struct Known {
    Known() = default;
    Known(frit::Tensor tensor, TensorHandle object) : value(std::move(tensor)), handle(std::move(object)) {}
    [[nodiscard]] bool holds(const frit::Tensor& other) const {
      return handle.is_valid() && frit::detail::is_same_value(value, other);
    }

    frit::Tensor value;
    TensorHandle handle;
  };

  [[nodiscard]] frit::Tensor value_of(nb::handle handle) const { return nb::cast<frit::Tensor>(package_.raw(handle)); }

  // What is no tensor passes through C++ as an undefined one, to the next child or to the caller.
  frit::Tensor returned(const nb::object& result) {
    latest_ = {nb::isinstance(result, package_.tensor_type) ? value_of(result) : frit::Tensor(),
               nb::borrow<TensorHandle>(result)};
    return latest_.value;
  }

  void call_child(std::size_t number, Arguments arguments, frit::detail::AnyReference result) {
    const nb::gil_scoped_acquire acquired;
    if (shutdown::is_unwelcome()) shutdown::leave();
    nb::list positional;
    const nb::dict named;
    for (const frit::detail::AnyReference argument : arguments) {
      if (const auto* const tensor = argument.as<frit::Tensor>()) {
        positional.append(output(*tensor));
      } else if (const auto* const masks = argument.as<frit::nn::AttentionMasks>()) {
        positional.append(output_or_none(masks->key_padding_mask));
        positional.append(masks->need_weights);
        positional.append(output_or_none(masks->attn_mask));
        if (masks->need_weights) named["average_attn_weights"] = masks->average_attn_weights;
        named["is_causal"] = masks->is_causal;
      } else {
        throw frit::Error("a module calls its child with an argument that has no form in Python");
      }
    }
    const nb::object found = children_[number](*positional, **named);
    // The child may have written to its arguments.
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      if (auto* const tensor = arguments[i].as<frit::Tensor>(); tensor != nullptr && tensor->defined()) {
        if (frit::Tensor now = value_of(positional[i]); !frit::detail::is_same_value(now, *tensor))
          *tensor = std::move(now);
      }
    }
    if (auto* const tensor = result.as<std::optional<frit::Tensor>>()) {
      *tensor = returned(found);
    } else if (auto* const pair = result.as<std::optional<frit::nn::AttentionResult>>()) {
      frit::Tensor weights = nb::len(found) > 1 ? returned(found[1]) : frit::Tensor();
      *pair = {returned(found[0]), std::move(weights)};
    } else {
      throw frit::Error("a module's child has a result that has no form in Python");
    }
  }

  shutdown::Visit visit_;
  const Package& package_ = Package::get();
  nb::handle self_;
  std::list<Known> inputs_;
  Known latest_;
  std::vector<nb::object> children_;
};
