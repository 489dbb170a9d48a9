#include "llm/generation/decoder.hpp"

#include <algorithm>
#include <bit>

#include "core/text.hpp"
#include "frit/ops/creation.hpp"
#include "frit/ops/elementwise.hpp"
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

// The ids as a computed tensor, so that the layers have one plan wherever they come from. While the same requests keep
// decoding, that is `unread` itself.
Tensor input_ids(Tokens ids, std::int64_t rows, const Tensor& unread, Device device) {
  const bool has_unread = std::ranges::min(ids) < 0;
  bool is_unread = has_unread && unread.numel() == rows;
  for (std::int64_t row = 0; row < std::ssize(ids); ++row)
    is_unread = is_unread && ids[row] == Chunk::unread_token(row);
  if (is_unread) return unread;
  ids.resize(rows);
  Tensor result = asarray(ids, {.device = device});
  if (!has_unread) return result;
  result = where(result < 0, take(unread, maximum(-1 - result, 0)), result);
  eval(result);
  return result;
}

// Undefined if no row has an adapter, which leaves the plan that of the base model.
Tensor adapter_numbers(std::vector<std::int32_t> adapters, std::int64_t rows, Device device) {
  if (std::ranges::max(adapters) == 0) return {};
  adapters.resize(rows);
  return asarray(adapters, {.device = device});
}

// The cache as one step's tokens see it.
class PagedStep final : public models::AttentionCache {
 public:
  PagedStep(KeyValueCache& cache, Tensor block_table, bool is_short, bool appends)
      : cache_(cache), block_table_(std::move(block_table)), is_short_(is_short), appends_(appends) {}

  [[nodiscard]] bool appends() const { return appends_; }
  // Has attention apply the next layer's rotary embedding, which the layer then leaves out.
  void add_rotation(Tensors cosines_and_sines) { rotations_.push_back(std::move(cosines_and_sines)); }

  Tensor attend(std::size_t layer, const Tensor& query, const Tensor& key, const Tensor& value,
                const AttentionOptions& options) override {
    const ops::PagedScores scores{options.scale.value_or(1), options.window.value_or(0), options.softcap.value_or(0),
                                  is_short_, appends_};
    return ops::paged_attention(query, key, value, block_table_, scores, cache_.layers[2 * layer],
                                cache_.layers[2 * layer + 1], rotations_.empty() ? Tensors() : rotations_[layer]);
  }

 private:
  KeyValueCache& cache_;
  Tensor block_table_;
  std::vector<Tensors> rotations_;
  bool is_short_, appends_;
};

}  // namespace

struct Decoder::Network {
  Network(const std::filesystem::path& folder, Device place, std::optional<DType> dtype,
          const models::StoredAdapter* merged, const AdapterFolders& adapters)
      : served(models::load_for_serving(folder, place, dtype, merged)),
        config(served.model->base().layout()),
        device(place) {
    for (const models::Rotary& rotary : config.rotaries) {
      frequencies.push_back(rotary.table(device));
      if (rotary.short_length) short_lengths.push_back(*rotary.short_length);
    }
    eval(frequencies);
    add_adapters(served, adapters, device);
    for (const auto& [name, its_folder] : adapters) adapter_names.push_back(name);
  }

  [[nodiscard]] ops::PagedLayout layout(std::int64_t bits) const {
    return {config.key_heads, config.head_size,
            kernel::capabilities(device).reads_narrow_floats ? served.dtype : float32, bits == 8};
  }

  // The rows of `inputs` are the positions and, for LongRoPE, the lengths of
  // the sequences.
  void run(const Tensor& ids, const Tensor& inputs, PagedStep step, States& states) const {
    auto context = std::make_shared<detail::LayerContext>();
    context->cache = &step;
    context->last_mlp = &states.last_mlp;
    context->dtype = served.dtype;
    const Tensor positions = inputs[0];
    const Tensor lengths = short_lengths.empty() ? Tensor() : inputs[1];
    const auto turns_all = [&](const models::Rotary& rotary) { return 2 * rotary.pairs() == config.head_size; };
    if (step.appends() && !frequencies.empty() && std::ranges::all_of(config.rotaries, turns_all)) {
      std::vector<Tensors> turns;
      turns.reserve(frequencies.size());
      for (std::size_t i = 0; i < frequencies.size(); ++i)
        turns.push_back(config.rotaries[i].cosines_and_sines(positions, lengths, frequencies[i]));
      for (const models::LayerLayout& layer : config.layers) step.add_rotation(turns[layer.rotary]);
    } else {
      for (std::size_t i = 0; i < frequencies.size(); ++i)
        context->rotations.push_back(config.rotaries[i].at(positions, lengths, frequencies[i]));
    }
    states.values = served.model->base().run_layers(ids, positions, std::move(context));
  }

  [[nodiscard]] Tensor logits(const Tensor& x) const {
    return served.model->logits_of(served.model->base().normalize(x)).to(float32);
  }

  models::ServedModel served;
  const models::DecoderLayout& config;
  Device device;
  Tensors frequencies;  // Of each rotary embedding.
  std::vector<std::int64_t> short_lengths;
  std::vector<std::string> adapter_names;
};

Decoder::Decoder(const std::filesystem::path& folder, Device device, std::optional<DType> dtype,
                 const models::StoredAdapter* merged, const AdapterFolders& adapters)
    : network_(std::make_shared<Network>(folder, device, dtype, merged, adapters)) {}

Device Decoder::device() const { return network_->device; }
std::int64_t Decoder::vocabulary() const { return network_->config.vocabulary; }
std::int64_t Decoder::context() const { return network_->config.context; }
const std::vector<std::string>& Decoder::adapter_names() const { return network_->adapter_names; }

std::int32_t Decoder::cache_variant(std::int32_t adapter, std::int64_t length) const {
  const std::vector<std::int64_t>& limits = network_->short_lengths;
  const std::int64_t passed = std::ranges::count_if(limits, [&](std::int64_t limit) { return length > limit; });
  return static_cast<std::int32_t>(adapter * (std::ssize(limits) + 1) + passed);
}

std::int64_t Decoder::bytes_per_page(std::int64_t bits) const {
  return 2 * std::ssize(network_->config.layers) * ops::page_bytes(network_->layout(bits));
}

// A layer at a time, so that the old cache and the new one are never both whole. After out-of-memory some layers are
// larger than they need be, which does no harm.
void Decoder::grow(KeyValueCache& cache, std::int64_t pages) const {
  if (pages <= cache.pages) return;
  cache.layers.resize(2 * network_->config.layers.size());
  const std::size_t at_once = cache.pages == 0 ? cache.layers.size() : 1;  // A new cache has no old one beside it.
  for (auto first = cache.layers.begin(); first != cache.layers.end(); first += at_once) {
    Tensors grown;
    for (const Tensor& layer : std::span(first, at_once))
      grown.push_back(ops::grow_pages(network_->layout(cache.bits), layer, pages, device()));
    eval(grown);
    std::ranges::move(grown, first);
  }
  cache.pages = pages;
}

States Decoder::run(KeyValueCache& cache, std::span<const Chunk> chunks, const Tensor& unread) const {
  States states;
  Tokens ids;
  std::vector<std::int32_t> positions, lengths;
  std::vector<ops::PagedRun> runs;
  for (const Chunk& chunk : chunks) {
    const std::int64_t end = chunk.position + std::ssize(chunk.tokens);
    if (end > context()) fail<ValueError>(end, " tokens do not fit the model's context of ", context());
    runs.push_back({chunk.position, std::ssize(chunk.tokens), chunk.pages});
    ids.insert(ids.end(), chunk.tokens.begin(), chunk.tokens.end());
    for (std::int64_t position = chunk.position; position < end; ++position)
      positions.push_back(static_cast<std::int32_t>(position));
    lengths.resize(ids.size(), static_cast<std::int32_t>(chunk.sequence_length));
    states.adapters.resize(ids.size(), chunk.adapter);
  }
  const std::int64_t rows = padded(std::ssize(ids), device());
  const ops::PagedLayout layout = network_->layout(cache.bits);
  const Tensor block_table = ops::make_block_table(layout, runs, rows, cache.pages, device());
  positions.resize(rows);
  if (!network_->short_lengths.empty()) {
    positions.insert(positions.end(), lengths.begin(), lengths.end());
    positions.resize(2 * rows);
  }
  const Tensor inputs = asarray(positions, {std::ssize(positions) / rows, rows}, {.device = device()});
  // An unread token is -1 if its logits were not finite. Its request ends, but the others go on.
  const Tensor valid_ids = maximum(input_ids(std::move(ids), rows, unread, device()), 0);
  const AdapterScope scope(adapter_numbers(states.adapters, rows, device()));
  const bool is_short = ops::are_short(layout, runs, device()), appends = ops::can_append(layout, runs, device());
  network_->run(valid_ids, inputs, {cache, block_table, is_short, appends}, states);
  return states;
}

Tensor Decoder::logits(const States& states, std::vector<std::int32_t> rows) const {
  std::vector<std::int32_t> adapters(rows.size());
  std::ranges::transform(rows, adapters.begin(), [&](std::int32_t row) { return states.adapters[row]; });
  Tensor chosen = states.values;
  if (rows.size() < states.adapters.size()) {
    // The layers are a plan of their own, or there would be a large one for each number of rows.
    eval(chosen);
    rows.resize(padded(std::ssize(rows), device()));
    chosen = take(chosen, asarray(rows, {.device = device()}));
  }
  const AdapterScope scope(adapter_numbers(std::move(adapters), chosen.size(0), device()));
  return network_->logits(states.last_mlp(chosen));
}

}  // namespace frit::llm
