#include "frit/models/layers.hpp"

#include "core/text.hpp"
#include "llm/models/decoders/blocks.hpp"

namespace frit::models {
namespace {

using OnLayer = std::function<void(const std::string& name, nn::AnyLayer& layer)>;

class LayerFinder final : public nn::MemberVisitor {
 public:
  explicit LayerFinder(const OnLayer& on_layer) : on_layer_(on_layer) {}

  // Children come first, so that the search does not enter a replacement.
  void search(nn::Module& module) {
    module.visit_members(*this);
    if (auto* const holder = dynamic_cast<Layers*>(&module)) {
      for (auto& [name, layer] : holder->layers) on_layer_(path_ + name, layer);
    }
  }

  void visit(std::string_view, Parameter&) override {}
  void visit(std::string_view, nn::Buffer&) override {}
  void visit(std::string_view name, nn::Module& child) override {
    const std::size_t length = path_.size();
    path_ += text(name, ".");
    search(child);
    path_.resize(length);
  }

 private:
  const OnLayer& on_layer_;
  std::string path_;
};

}  // namespace

Tensor SimpleBlock::operator()(const Tensor& x) {
  return call_with_hooks([this](const Tensor& value) { return compute(value); }, x);
}

Tensor Conv1D::compute(const Tensor& x) const { return linear(x, transpose(weight), bias); }

void for_each_layer(nn::Module& model, const OnLayer& function) { LayerFinder(function).search(model); }

}  // namespace frit::models
