#include "llm/network/decoder.hpp"

#include <algorithm>
#include <bit>

#include "core/text.hpp"
#include "frit/autocast.hpp"
#include "frit/ops.hpp"
#include "frit/runtime.hpp"
#include "kernel/backend.hpp"
#include "llm/network/network_weights.hpp"
#include "ops/nn/paged_cache.hpp"

namespace frit::llm {
namespace {

static_assert(KeyValueCache::page_size == ops::PagedLayout::page_size);

// Counts are rounded up to their leading bits, so that a few plans serve them all. Where a launch costs little, every
// row counts.
std::int64_t padded(std::int64_t count, Device device) {
  const int kept = kernel::capabilities(device).has_costly_launches ? 2 : 4;
  const int dropped = std::max(static_cast<int>(std::bit_width(static_cast<std::uint64_t>(count))) - kept, 0);
  return (((count - 1) >> dropped) + 1) << dropped;
}

Tensor project(const Tensor& x, const Projection& projection) {
  Tensors results;
  for (const auto& [matrix, bias] : projection.parts) {
    const auto* plain = std::get_if<Tensor>(&matrix);
    results.push_back(plain != nullptr ? linear(x, *plain, bias)
                                       : quant::linear(x, std::get<quant::QuantizedMatrix>(matrix), bias));
  }
  return results.size() == 1 ? results[0] : concat(results, 1);
}

}  // namespace

struct Decoder::Network {
  Network(const std::filesystem::path& folder, Device place, std::optional<DType> dtype)
      : config(read_network_config(folder)),
        weights(read_network_weights(folder, config, place, dtype)),
        layout{config.key_heads, config.head_size,
               kernel::capabilities(place).reads_narrow_floats ? weights.dtype : float32},
        device(place) {
    if (config.frequencies.empty()) return;
    frequencies = asarray(config.frequencies, {.device = device});
    eval(frequencies);
  }

  [[nodiscard]] Tensor normalize(const Tensor& x, const Norm& norm) const {
    return norm.bias.defined() ? layer_norm(x, {config.width}, norm.weight, norm.bias, config.norm_epsilon)
                               : rms_norm(x, {config.width}, norm.weight, config.norm_epsilon);
  }

  [[nodiscard]] Tensor activate(const Tensor& x) const {
    using enum NetworkConfig::Activation;
    if (config.activation == Silu) return silu(x);
    if (config.activation == Relu) return relu(x);
    return gelu(x, {config.activation == TanhGelu ? Approximate::Tanh : Approximate::None});
  }

  [[nodiscard]] Tensor feed_forward(const Tensor& x, const Layer& layer) const {
    const Tensor up = project(normalize(x, layer.mlp_norm), layer.up);
    if (config.family == NetworkConfig::Family::Gpt2) return project(activate(up), layer.down);
    const Tensors halves = split(up, 2, 1);
    return project(activate(halves[0]) * halves[1], layer.down);
  }

  Tensor attend(const Tensor& x, std::size_t number, const std::optional<detail::Rotation>& rotation,
                const Tensor& block_table, KeyValueCache& cache) const {
    const Layer& layer = weights.layers[number];
    const Tensor all_heads = project(normalize(x, layer.attention_norm), layer.query_key_value);
    const Tensors parts = split_at(reshape(all_heads, {x.size(0), -1, config.head_size}),
                                   {config.heads, config.heads + config.key_heads}, 1);
    const double scale = config.score_scale / (config.scales_by_layer ? static_cast<double>(number + 1) : 1);
    const auto turned = [&](const Tensor& heads) { return rotation ? (*rotation)(heads) : heads; };
    const Tensor query = turned(parts[0]);
    const Tensor mixed = ops::paged_attention(query, turned(parts[1]), parts[2], block_table, scale,
                                              cache.layers[2 * number], cache.layers[2 * number + 1]);
    return project(flatten(mixed, 1), layer.attention_output);
  }

  // The last layer's result for each token.
  Tensor run(const Tensor& ids, const Tensor& positions, const Tensor& block_table, KeyValueCache& cache) const {
    const auto* table = std::get_if<Tensor>(&weights.tokens);
    Tensor x =
        table != nullptr ? take(*table, ids) : quant::embedding(ids, std::get<quant::QuantizedMatrix>(weights.tokens));
    x = x.to(weights.dtype);
    if (weights.positions.defined()) x = x + take(weights.positions, positions);
    std::optional<detail::Rotation> rotation;
    if (frequencies.defined()) {
      const Tensor angles = reshape(positions, {-1, 1, 1}) * frequencies;
      const Tensor cosines = cos(angles);
      rotation.emplace(cosines, sin(angles), false);
    }
    for (std::size_t number = 0; number < weights.layers.size(); ++number) {
      x = x + attend(x, number, rotation, block_table, cache);
      x = x + feed_forward(x, weights.layers[number]);
    }
    return x;
  }

  [[nodiscard]] Tensor logits(const Tensor& x) const {
    return project(normalize(x, weights.final_norm), weights.head).to(float32);
  }

  NetworkConfig config;
  NetworkWeights weights;
  ops::PagedLayout layout;
  Device device;
  Tensor frequencies;  // Of the rotary embedding, if the model has one.
};

Decoder::Decoder(const std::filesystem::path& folder, Device device, std::optional<DType> dtype)
    : network_(std::make_shared<Network>(folder, device, dtype)) {}

Device Decoder::device() const { return network_->device; }
std::int64_t Decoder::vocabulary() const { return network_->config.vocabulary; }
std::int64_t Decoder::context() const { return network_->config.context; }

std::int64_t Decoder::bytes_per_page() const {
  const ops::PagedLayout& layout = network_->layout;
  return 2 * network_->config.layers * layout.key_heads * KeyValueCache::page_size * layout.size *
         static_cast<std::int64_t>(item_size(layout.dtype));
}

// A layer at a time, so that the old cache and the new one are never both whole. After out-of-memory some layers are
// larger than they need be, which does no harm.
void Decoder::grow(KeyValueCache& cache, std::int64_t pages) const {
  if (pages <= cache.pages) return;
  cache.layers.resize(2 * network_->config.layers);
  for (Tensor& layer : cache.layers) {
    const Tensor grown = ops::grow_pages(network_->layout, layer, pages, device());
    eval(grown);
    layer = grown;
  }
  cache.pages = pages;
}

Tensor Decoder::step(KeyValueCache& cache, std::span<const Chunk> chunks) const {
  const Autocast off(std::nullopt);
  std::vector<std::int32_t> ids;
  std::vector<std::int32_t> positions;
  std::vector<std::int32_t> wanted;
  std::vector<ops::PagedRun> runs;
  for (const Chunk& chunk : chunks) {
    const std::int64_t end = chunk.position + std::ssize(chunk.tokens);
    if (end > context()) fail<ValueError>(end, " tokens do not fit the model's context of ", context());
    runs.push_back({chunk.position, std::ssize(chunk.tokens), chunk.pages});
    for (std::int64_t position = chunk.position; position < end; ++position) {
      const std::int32_t id = chunk.tokens[position - chunk.position];
      if (id < 0 || id >= vocabulary()) fail<IndexError>("the token ", id, " is not among the model's ", vocabulary());
      if (chunk.logits == Chunk::Logits::All || (chunk.logits == Chunk::Logits::Last && position + 1 == end))
        wanted.push_back(static_cast<std::int32_t>(ids.size()));
      ids.push_back(id);
      positions.push_back(static_cast<std::int32_t>(position));
    }
  }
  const std::int64_t rows = std::ssize(wanted);
  const TensorOptions here{.device = device()};
  if (ids.empty()) return zeros({0, vocabulary()}, here);
  const bool wants_all = wanted.size() == ids.size();
  const std::int64_t tokens = padded(std::ssize(ids), device());
  const Tensor block_table = ops::make_block_table(network_->layout, runs, tokens, cache.pages, device());
  ids.resize(tokens);
  ids.insert(ids.end(), positions.begin(), positions.end());
  ids.resize(2 * tokens);
  const Tensor inputs = asarray(ids, {2, tokens}, here);

  Tensor result = network_->run(inputs[0], inputs[1], block_table, cache);
  if (!wants_all) {
    // The layers are a plan of their own, or there would be a large one for each number of rows.
    eval(result);
    if (rows == 0) return zeros({0, vocabulary()}, here);
    wanted.resize(padded(rows, device()));
    result = take(result, asarray(wanted, here));
  }
  result = network_->logits(result);
  eval(result);
  return result[Slice{0, rows}];
}

}  // namespace frit::llm
