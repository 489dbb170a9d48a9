#pragma once

#include <list>
#include <memory>
#include <string>
#include <vector>

#include "frit/nn/module.hpp"

// Modules that hold others.
namespace frit::nn {

/// Owns a layer of any type that takes one tensor and returns one, so that a container can mix types.
class FRIT_API AnyLayer {
 public:
  template <std::derived_from<Module> Layer>
  AnyLayer(Layer&& layer)  // NOLINT(bugprone-forwarding-reference-overload): the constraint rules AnyLayer out.
      : module_(std::make_unique<Layer>(std::forward<Layer>(layer))),
        call_([](Module& module, const Tensor& x) -> Tensor { return static_cast<Layer&>(module)(x); }) {
    if constexpr (std::constructible_from<Layer, Layer&>) {
      copy_ = [](Module& module) -> std::unique_ptr<Module> {
        return std::make_unique<Layer>(static_cast<Layer&>(module));
      };
    }
  }
  AnyLayer(AnyLayer&&) noexcept = default;
  AnyLayer& operator=(AnyLayer&&) noexcept = default;
  // Only `clone` may use this, as with a module.
  AnyLayer(AnyLayer& original);
  ~AnyLayer() = default;

  Tensor operator()(const Tensor& x) { return call_(*module_, x); }
  operator Module&() { return *module_; }
  Module* operator->() { return module_.get(); }

 private:
  std::unique_ptr<Module> module_;
  Tensor (*call_)(Module&, const Tensor&);
  std::unique_ptr<Module> (*copy_)(Module&) = nullptr;
};

}  // namespace frit::nn

namespace frit::detail {

// Raises unless `position` is below `end`.
FRIT_API void check_layer_position(std::string_view container, std::size_t position, std::size_t end);
FRIT_API void check_layer_key(std::string_view key);
[[noreturn]] FRIT_API void refuse_layer_key(std::string_view key, const std::vector<std::string>& keys);

}  // namespace frit::detail

namespace frit::nn {

/// Layers of one type, such as a transformer's blocks, or by default of any. Their names are "0", "1" and so on.
template <class Layer = AnyLayer>
  requires std::convertible_to<Layer&, Module&>
class ModuleList : public Module {
 public:
  ModuleList() = default;
  /// `count` layers, each constructed from `args`.
  template <class... Args>
  explicit ModuleList(std::size_t count, const Args&... args) {
    layers_.reserve(count);
    while (layers_.size() < count) layers_.emplace_back(args...);
  }
  ModuleList(ModuleList&&) noexcept = default;
  ModuleList& operator=(ModuleList&&) noexcept = default;
  ModuleList(ModuleList& original) : Module(original) {
    for (Layer& layer : original) layers_.emplace_back(layer);
  }
  ~ModuleList() override = default;

  void append(Layer&& layer) { layers_.push_back(std::move(layer)); }
  /// Moves a layer in before `position`. Those after it get new names.
  void insert(std::size_t position, Layer&& layer) {
    detail::check_layer_position("ModuleList", position, size() + 1);
    layers_.insert(begin() + static_cast<std::ptrdiff_t>(position), std::move(layer));
  }
  /// Takes a layer out. Those after it get new names.
  Layer pop(std::size_t position) {
    Layer layer = std::move((*this)[position]);
    layers_.erase(begin() + static_cast<std::ptrdiff_t>(position));
    return layer;
  }

  [[nodiscard]] std::size_t size() const { return layers_.size(); }
  [[nodiscard]] bool empty() const { return layers_.empty(); }
  Layer& operator[](std::size_t position) { return const_cast<Layer&>(std::as_const(*this)[position]); }
  const Layer& operator[](std::size_t position) const {
    detail::check_layer_position("ModuleList", position, size());
    return layers_[position];
  }
  auto begin() { return layers_.begin(); }
  auto end() { return layers_.end(); }
  [[nodiscard]] auto begin() const { return layers_.begin(); }
  [[nodiscard]] auto end() const { return layers_.end(); }

  void visit_members(MemberVisitor& visitor) override {
    for (std::size_t i = 0; i < size(); ++i) visitor.visit(std::to_string(i), static_cast<Module&>(layers_[i]));
  }

 private:
  std::vector<Layer> layers_;
};

/// Layers by name, of one type or by default of any. It iterates over (name, layer) pairs in the order of insertion.
template <class Layer = AnyLayer>
  requires std::convertible_to<Layer&, Module&>
class ModuleDict : public Module {
 public:
  ModuleDict() = default;
  ModuleDict(ModuleDict&&) noexcept = default;
  ModuleDict& operator=(ModuleDict&&) noexcept = default;
  ModuleDict(ModuleDict& original) : Module(original) {
    for (auto& [key, layer] : original) layers_.emplace_back(key, layer);
  }
  ~ModuleDict() override = default;

  /// Moves a layer in, at the end or in the place of the one with its name. A name is not empty and has no dot.
  void set(std::string_view key, Layer&& layer) {
    detail::check_layer_key(key);
    if (contains(key)) {
      (*this)[key] = std::move(layer);
    } else {
      layers_.emplace_back(key, std::move(layer));
    }
  }
  /// Takes a layer out.
  Layer pop(std::string_view key) {
    Layer layer = std::move((*this)[key]);
    layers_.erase(find(key));
    return layer;
  }

  [[nodiscard]] std::size_t size() const { return layers_.size(); }
  [[nodiscard]] bool empty() const { return layers_.empty(); }
  [[nodiscard]] bool contains(std::string_view key) const { return find(key) != end(); }
  [[nodiscard]] std::vector<std::string> keys() const {
    std::vector<std::string> found;
    found.reserve(size());
    for (const auto& [key, layer] : layers_) found.push_back(key);
    return found;
  }
  Layer& operator[](std::string_view key) { return const_cast<Layer&>(std::as_const(*this)[key]); }
  const Layer& operator[](std::string_view key) const {
    const auto found = find(key);
    if (found == end()) detail::refuse_layer_key(key, keys());
    return found->second;
  }
  auto begin() { return layers_.begin(); }
  auto end() { return layers_.end(); }
  [[nodiscard]] auto begin() const { return layers_.begin(); }
  [[nodiscard]] auto end() const { return layers_.end(); }

  void visit_members(MemberVisitor& visitor) override {
    for (auto& [key, layer] : layers_) visitor.visit(key, static_cast<Module&>(layer));
  }

 private:
  using Entries = std::list<std::pair<const std::string, Layer>>;

  [[nodiscard]] typename Entries::const_iterator find(std::string_view key) const {
    auto found = layers_.begin();
    while (found != layers_.end() && found->first != key) ++found;
    return found;
  }

  Entries layers_;
};

/// Layers that run one after the other. Their names are "0", "1" and so on.
class FRIT_API Sequential : public Module {
 public:
  Sequential() = default;
  template <std::derived_from<Module>... Layers>
  explicit Sequential(Layers&&... layers) {
    (append(std::forward<Layers>(layers)), ...);
  }

  /// Moves a layer to the end.
  void append(AnyLayer&& layer) { layers_.append(std::move(layer)); }

  [[nodiscard]] std::size_t size() const { return layers_.size(); }
  /// A layer by its position.
  Module& operator[](std::size_t position);

  void visit_members(MemberVisitor& visitor) override { layers_.visit_members(visitor); }
  FRIT_CALLABLE

  Tensor forward(Tensor x);

 private:
  ModuleList<> layers_;
};

}  // namespace frit::nn
