#include "llm/generation/adapters.hpp"

#include <algorithm>

#include "core/control_characters.hpp"
#include "core/text.hpp"
#include "frit/ops/creation.hpp"
#include "frit/ops/elementwise.hpp"
#include "frit/ops/manipulation.hpp"
#include "frit/ops/reduction.hpp"
#include "frit/runtime.hpp"
#include "llm/folder.hpp"
#include "llm/models/decoders/load.hpp"
#include "llm/models/peft.hpp"

namespace frit::llm {
namespace {

thread_local Tensor adapter_of_rows;

// The factors of all adapters of one layer, side by side along the rank. So one plan serves any mix of adapters.
struct Factors {
  Tensors downs, ups;
  std::vector<std::int32_t> owners;  // The adapter of each step along the rank.
};

class AdaptedLayer final : public models::SimpleBlock {
 public:
  AdaptedLayer(nn::AnyLayer base, Factors factors, DType dtype, Device device) : base_(std::move(base)) {
    constexpr std::int64_t tile = 16;  // Tensor cores need aligned rows.
    const std::int64_t filler = (tile - std::ssize(factors.owners) % tile) % tile;
    factors.owners.resize(factors.owners.size() + filler, -1);
    down_ = contiguous(pad(concat(factors.downs, 0), {{0, filler}, {0, 0}}).to(dtype)).to(device);
    up_ = contiguous(pad(concat(factors.ups, 1), {{0, 0}, {0, filler}}).to(dtype)).to(device);
    owners_ = asarray(factors.owners, {.device = device});
    frit::eval(down_, up_);
  }

  void visit_members(nn::MemberVisitor& visitor) override {
    visitor.visit("base_layer", static_cast<nn::Module&>(base_));
  }

 private:
  [[nodiscard]] Tensor compute(const Tensor& x) const override {
    if (!adapter_of_rows.defined()) return base_(x);
    return base_(x) + linear(where(adapter_of_rows == owners_, linear(x, down_), 0), up_);
  }

  mutable nn::AnyLayer base_;
  Tensor down_, up_, owners_;
};

// The model's linear layers, as [outputs, inputs].
std::map<std::string, Shape> linear_shapes(nn::Module& model) {
  std::map<std::string, Shape> shapes;
  models::for_each_layer(model, [&](const std::string& name, nn::AnyLayer& layer) {
    nn::Module& module = layer;
    if (const auto* const plain = dynamic_cast<nn::Linear*>(&module)) shapes[name] = plain->weight.shape();
    if (const auto* const packed = dynamic_cast<quant::QuantizedLinear*>(&module))
      shapes[name] = packed->weight().shape();
  });
  return shapes;
}

// Where a stored layer's outputs are among those of a served one.
struct Place {
  std::string layer;
  std::int64_t first_output = 0;
  std::optional<std::int64_t> outputs = {};  // If it may not be all of them.
};

// For serving, neighbouring projections may have become one layer, which has the name of the first.
Place place_of(const std::string& name, const models::DecoderLayout& layout,
               const std::map<std::string, Shape>& shapes) {
  const std::string path = name.substr(0, name.rfind('.') + 1);
  const std::int64_t keys = layout.key_heads * layout.head_size;
  using Sizes = std::vector<std::int64_t>;
  for (const auto& [names, sizes] :
       {std::pair(layout.names.query_key_value, Sizes{layout.heads * layout.head_size, keys, keys}),
        std::pair(layout.names.up, Sizes{layout.inner, layout.inner})}) {
    auto index = std::ranges::find(names, std::string_view(name).substr(path.size())) - names.begin();
    if (index == std::ssize(names) || names.size() == 1) continue;
    Place place{name, 0, sizes[index]};
    while (!shapes.contains(place.layer) && index > 0) {
      place.layer = text(path, names[--index]);
      place.first_output += sizes[index];
    }
    return place;
  }
  return {name};
}

}  // namespace

void add_adapters(models::ServedModel& served, const AdapterFolders& folders, Device device) {
  if (folders.empty()) return;
  const models::DecoderLayout& layout = served.model->base().layout();
  const std::map<std::string, Shape> shapes = linear_shapes(*served.model);
  const std::string base = text(layout.base, ".");
  std::map<std::string, Factors> by_layer;
  std::int32_t number = 0;
  for (const auto& [adapter_name, folder] : folders) {
    if (adapter_name.empty()) fail<ValueError>("load: the adapter in ", quoted_path(folder), " needs a name");
    const models::StoredAdapter adapter(folder);
    if (!adapter.whole.empty())
      fail<FileError>(adapter.source, " replaces ", without_controls(adapter.whole.begin()->first),
                      ", so it cannot share the weights; load its folder as the model instead");
    ++number;
    for (const auto& [name, pair] : adapter.factors) {
      // The adapter of a model without a head has shorter names.
      const Place place = place_of(name == "lm_head" || name.starts_with(base) ? name : base + name, layout, shapes);
      const auto found = shapes.find(place.layer);
      const Shape shape{pair.up.size(0), pair.down.size(1)};
      if (found == shapes.end() || shape != Shape{place.outputs.value_or(found->second[0]), found->second[1]})
        fail<FileError>(adapter.source, " does not fit the model, which has no linear layer ", without_controls(name),
                        " of shape ", shape);
      const std::int64_t rank = pair.down.size(0), after = found->second[0] - place.first_output - shape[0];
      Factors& factors = by_layer[place.layer];
      factors.downs.push_back(pair.down.to(float32));
      factors.ups.push_back(
          pad(pair.up.to(float32) * models::lora_scaling(adapter.config, rank), {{place.first_output, after}, {0, 0}}));
      // The other rows multiply these by 0, so they would become NaN too.
      if (!all(isfinite(factors.ups.back().to(served.dtype))).item<bool>())
        fail<FileError>(adapter.source, " has weights for ", without_controls(name), " that are not finite in ",
                        served.dtype);
      factors.owners.insert(factors.owners.end(), rank, number);
    }
  }
  models::for_each_layer(*served.model, [&](const std::string& name, nn::AnyLayer& layer) {
    if (auto found = by_layer.extract(name))
      layer = AdaptedLayer(std::move(layer), std::move(found.mapped()), served.dtype, device);
  });
}

AdapterScope::AdapterScope(const Tensor& numbers) {
  if (numbers.defined()) adapter_of_rows = expand_dims(numbers, 1);
}

AdapterScope::~AdapterScope() { adapter_of_rows = Tensor(); }

}  // namespace frit::llm
