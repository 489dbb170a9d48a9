#include "frit/nn/containers.hpp"

#include "core/text.hpp"
#include "core/type_name.hpp"

namespace frit {

void detail::check_layer_position(std::string_view container, std::size_t position, std::size_t end) {
  if (position >= end) fail<IndexError>(container, ": position ", position, " is not below ", end);
}

void detail::check_layer_key(std::string_view key) {
  if (key.empty() || key.find('.') != std::string_view::npos)
    fail<ValueError>("ModuleDict: the name '", key, "' is empty or has a dot, which parts the keys of a state dict");
}

void detail::refuse_layer_key(std::string_view key, const std::vector<std::string>& keys) {
  std::string known;
  for (const std::string& name : keys) append_item(known, name);
  fail<IndexError>("ModuleDict: there is no layer '", key, "' among [", known, "]");
}

namespace nn {

AnyLayer::AnyLayer(AnyLayer& original) : call_(original.call_), copy_(original.copy_) {
  Module& layer = original;
  if (copy_ == nullptr)
    fail<ValueError>("clone: ", short_type_name(typeid(layer)), " has a member that cannot be copied");
  module_ = copy_(layer);
}

Module& Sequential::operator[](std::size_t position) {
  detail::check_layer_position("Sequential", position, size());
  return layers_[position];
}

Tensor Sequential::forward(Tensor x) {
  for (AnyLayer& layer : layers_) x = layer(x);
  return x;
}

}  // namespace nn
}  // namespace frit
