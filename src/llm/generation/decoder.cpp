#include "llm/generation/decoder.hpp"

#include <algorithm>
#include <bit>

#include "core/text.hpp"
#include "frit/autocast.hpp"
#include "frit/autograd.hpp"
#include "frit/ops/creation.hpp"
#include "frit/ops/indexing.hpp"
#include "frit/runtime.hpp"
#include "kernel/backend.hpp"
#include "llm/models/decoders/load.hpp"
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

// The cache as one step's tokens see it.
class PagedStep final : public models::AttentionCache {
 public:
  PagedStep(KeyValueCache& cache, Tensor block_table, bool is_short) : cache_(cache), block_table_(std::move(block_table)), is_short_(is_short) {}

  Tensor attend(std::size_t layer, const Tensor& query, const Tensor& key, const Tensor& value,
                const AttentionOptions& options) override {
    const ops::PagedScores scores{options.scale.value_or(1), options.window.value_or(0), options.softcap.value_or(0), is_short_};
    return ops::paged_attention(query, key, value, block_table_, scores, cache_.layers[2 * layer],
                                cache_.layers[2 * layer + 1]);
  }

 private:
  KeyValueCache& cache_;
  Tensor block_table_;
  bool is_short_;
};

}  // namespace

struct Decoder::Network {
  Network(const std::filesystem::path& folder, Device place, std::optional<DType> dtype,
          const models::StoredAdapter* adapter)
      : served(models::load_for_serving(folder, place, dtype, adapter)),
        config(served.model->base().layout()),
        layout{config.key_heads, config.head_size,
               kernel::capabilities(place).reads_narrow_floats ? served.dtype : float32},
        device(place) {
    for (const models::Rotary& rotary : config.rotaries) {
      frequencies.push_back(rotary.table(device));
      if (rotary.short_length) short_lengths.push_back(*rotary.short_length);
    }
    eval(frequencies);
  }

  // The last layer's result for each token. The rows of `inputs` are the ids, the positions and, for LongRoPE, the
  // lengths of the sequences.
  [[nodiscard]] Tensor run(const Tensor& inputs, PagedStep step) const {
    auto context = std::make_shared<detail::LayerContext>();
    context->cache = &step;
    context->dtype = served.dtype;
    const Tensor positions = inputs[1];
    const Tensor lengths = short_lengths.empty() ? Tensor() : inputs[2];
    for (std::size_t i = 0; i < frequencies.size(); ++i)
      context->rotations.push_back(config.rotaries[i].at(positions, lengths, frequencies[i]));
    return served.model->base().run_layers(inputs[0], positions, std::move(context));
  }

  [[nodiscard]] Tensor logits(const Tensor& x) const {
    return served.model->logits_of(served.model->base().normalize(x)).to(float32);
  }

  models::ServedModel served;
  const models::DecoderLayout& config;
  ops::PagedLayout layout;
  Device device;
  Tensors frequencies;  // Of each rotary embedding.
  std::vector<std::int64_t> short_lengths;
};

Decoder::Decoder(const std::filesystem::path& folder, Device device, std::optional<DType> dtype,
                 const models::StoredAdapter* adapter)
    : network_(std::make_shared<Network>(folder, device, dtype, adapter)) {}

Device Decoder::device() const { return network_->device; }
std::int64_t Decoder::vocabulary() const { return network_->config.vocabulary; }
std::int64_t Decoder::context() const { return network_->config.context; }

bool Decoder::outdates_cache(std::int64_t length) const {
  return std::ranges::count(network_->short_lengths, length - 1) > 0;
}

std::int64_t Decoder::bytes_per_page() const {
  const ops::PagedLayout& layout = network_->layout;
  return 2 * std::ssize(network_->config.layers) * layout.key_heads * KeyValueCache::page_size * layout.size *
         static_cast<std::int64_t>(item_size(layout.dtype));
}

// A layer at a time, so that the old cache and the new one are never both whole. After out-of-memory some layers are
// larger than they need be, which does no harm.
void Decoder::grow(KeyValueCache& cache, std::int64_t pages) const {
  if (pages <= cache.pages) return;
  cache.layers.resize(2 * network_->config.layers.size());
  for (Tensor& layer : cache.layers) {
    const Tensor grown = ops::grow_pages(network_->layout, layer, pages, device());
    eval(grown);
    layer = grown;
  }
  cache.pages = pages;
}

Tensor Decoder::step(KeyValueCache& cache, std::span<const Chunk> chunks) const {
  const Autocast off(std::nullopt);
  const NoGrad untaped;
  std::vector<std::int32_t> ids;
  std::vector<std::int32_t> positions;
  std::vector<std::int32_t> lengths;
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
      lengths.push_back(static_cast<std::int32_t>(chunk.sequence_length));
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
  if (!network_->short_lengths.empty()) {
    ids.insert(ids.end(), lengths.begin(), lengths.end());
    ids.resize(3 * tokens);
  }

  Tensor result = network_->run(asarray(ids, {std::ssize(ids) / tokens, tokens}, here), {cache, block_table, ops::are_short(runs)});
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
