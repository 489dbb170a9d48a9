#include "ops/nn/paged_cache.hpp"

#include <algorithm>
#include <bit>

#include "autograd/tape.hpp"
#include "frit/ops/creation.hpp"
#include "frit/ops/manipulation.hpp"
#include "ops/recording/operation_with.hpp"

namespace frit::ops {
namespace {

using kernel::PagedAttention;

constexpr std::int64_t page_size = PagedLayout::page_size;
static_assert(page_size == PagedAttention::page_size);

// The block table holds this for each token, one kind after the other, and then the sequences' pages.
enum Column : std::uint8_t { FirstPage, Length, KeyStart, ValueStart, Columns };

// `cache` with each token's [key heads, size] written from the position in its `column` of the block table.
Value written(Builder& builder, const Value& cache, const Value& fresh, const Value& block_table, Column column) {
  const Value result = builder.clone_to_update(cache);
  const std::int64_t half = fresh.shape[2] / 2;
  const std::int64_t step = column == KeyStart ? page_size : 1;
  const Shape halves{fresh.shape[0], fresh.shape[1], 2, half};  // As the rotary embedding has it, so that the two fuse.
  Value target = result;
  target.shape = {numel(cache.shape), fresh.shape[1], 2, half};
  target.strides = {1, page_size * 2 * half, step * half, step};
  builder.scatter(target, 0, builder.strided(block_table, halves, {1, 0, 0, 0}, {.constant = column * fresh.shape[0]}),
                  builder.reshape(fresh, halves), std::nullopt);
  return result;
}

// The inputs are query, key, value, block_table, keys and values.
constexpr OperationWith<PagedScores> paged_attention_op{
    {.name = "paged_attention"}, [](Builder& builder, const Call& call, const PagedScores& attributes) -> Values {
      const Value& query = call.inputs[0];
      const Value& block_table = call.inputs[3];
      const Value keys = written(builder, call.inputs[4], call.inputs[1], block_table, KeyStart);
      const Value values = written(builder, call.inputs[5], call.inputs[2], block_table, ValueStart);
      const PagedAttention op{.tokens = query.shape[0],
                              .heads = query.shape[1],
                              .key_heads = call.inputs[1].shape[1],
                              .size = query.shape[2],
                              .scale = attributes.scale,
                              .window = attributes.window,
                              .softcap = attributes.softcap,
                              .is_short = attributes.is_short};
      return {builder.paged_attention(op, {query, keys, values, block_table}), keys, values};
    }};

}  // namespace

bool are_short(std::span<const PagedRun> runs) {
  return std::ranges::all_of(runs,
                             [](const PagedRun& run) { return run.position + run.tokens <= PagedAttention::few_keys; });
}

Tensor grow_pages(const PagedLayout& layout, const Tensor& old, std::int64_t pages, Device device) {
  if (layout.size % 4 != 0 || layout.size > PagedAttention::largest_size) {
    fail<ValueError>("attention heads of size ", layout.size,
                     " are not supported; the size must be a multiple of 4 up to ", PagedAttention::largest_size);
  }
  const std::int64_t page = layout.key_heads * page_size * layout.size;
  if (pages >= INT32_MAX / page)
    fail<OutOfMemory>("a cache of ", pages * page_size, " tokens has more than 2^31 elements in a layer");
  if (!kernel::capabilities(device).reads_narrow_floats && layout.dtype != float32)
    fail<DTypeError>("a cache on ", device, " holds float32, not ", layout.dtype);
  if (!old.defined()) return contiguous(zeros({pages + 1, page}, {layout.dtype, device}));
  return old.size(0) > pages ? old : concat({old, zeros({pages + 1 - old.size(0), page}, {layout.dtype, device})});
}

Tensor make_block_table(const PagedLayout& layout, std::span<const PagedRun> runs, std::int64_t tokens,
                        std::int64_t pages, Device device) {
  std::int64_t listed = 0, room = std::max<std::int64_t>(pages, 1);
  for (const PagedRun& run : runs) listed += std::ssize(run.pages);
  while (room < listed) room *= 4;
  std::vector<std::int32_t> block_table(Columns * tokens + room + 1);
  std::int64_t token = 0;
  std::int64_t table = Columns * tokens;
  const auto add = [&](std::int64_t position) {
    const std::int64_t start = block_table[table + position / page_size] * layout.key_heads * page_size * layout.size;
    const std::int64_t slot = position % page_size;
    const std::array row{table, position + 1, start + slot, start + slot * layout.size};
    for (int column = 0; column < Columns; ++column)
      block_table[column * tokens + token] = static_cast<std::int32_t>(row[column]);
    ++token;
  };
  for (const PagedRun& run : runs) {
    const std::int64_t used = ceil_div(run.position + run.tokens, page_size);
    const auto is_page = [&](std::int32_t page) { return page >= 0 && page < pages; };
    if (run.position < 0 || token + run.tokens > tokens || used > std::ssize(run.pages) ||
        table + used >= std::ssize(block_table) || !std::ranges::all_of(run.pages.first(used), is_page)) {
      fail<IndexError>("paged_attention: ", run.tokens, " tokens from position ", run.position, " do not fit their ",
                       run.pages.size(), " of ", pages, " pages");
    }
    std::ranges::copy(run.pages.first(used), block_table.begin() + table);
    for (std::int64_t i = 0; i < run.tokens; ++i) add(run.position + i);
    table += used;
  }
  block_table[table] = static_cast<std::int32_t>(pages);
  while (token < tokens) add(0);
  return asarray(block_table, {.device = device});
}

Tensor paged_attention(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& block_table,
                       const PagedScores& scores, Tensor& keys, Tensor& values) {
  if (autograd::is_recorded({query, key, value})) fail<AutogradError>("paged_attention: there is no gradient");
  std::vector<Tensor> results =
      Record(paged_attention_op, query.shape(), query.dtype(), scores)
          .inputs({query, key, value, block_table, keys, values})
          .submit_tuple(
              {{query.shape(), query.dtype()}, {keys.shape(), keys.dtype()}, {values.shape(), values.dtype()}});
  keys = std::move(results[1]);
  values = std::move(results[2]);
  return results[0];
}

}  // namespace frit::ops
