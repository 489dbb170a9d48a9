#include "ops/nn/paged_cache.hpp"

#include <algorithm>
#include <bit>

#include "autograd/tape.hpp"
#include "frit/ops/creation.hpp"
#include "frit/ops/manipulation.hpp"
#include "kernel/quantized_cache.hpp"
#include "ops/recording/operation_with.hpp"

namespace frit::ops {
namespace {

using kernel::PagedAttention;

constexpr std::int64_t page_size = PagedLayout::page_size;
static_assert(page_size == PagedAttention::page_size);

// The block table holds this for each token, one kind after the other, and then the sequences' pages.
enum Column : std::uint8_t { FirstPage, Length, KeyStart, ValueStart, Columns };

DType stored_dtype(const PagedLayout& layout) { return layout.is_quantized ? int32 : layout.dtype; }

// The elements that one token takes in one head.
std::int64_t stored_size(const PagedLayout& layout) {
  return layout.is_quantized ? kernel::quantized_cache::words(layout.size) : layout.size;
}

// The words of codes, and with the same shape their scale's word. What is not finite gets an infinite scale.
std::pair<Value, Value> quantized(Builder& builder, const Value& fresh) {
  static_assert(kernel::quantized_cache::scale_steps == 256);
  static const kernel::Formula largest("a, b, c, d", "maximum(maximum(abs(a), abs(b)), maximum(abs(c), abs(d)))");
  static const kernel::Formula steps_of("m", "where(m < 1e38, ceil(log2(maximum(m, 1e-30) / 127) * 256), 65536)");
  static const kernel::Formula code_of("x, e", "round(x * exp(e * -0.0027076061740622863))");
  static const kernel::Formula joined("a, b, c, d", "(a & 255) + (b & 255) * 256 + (c & 255) * 65536 + d * 16777216");
  const Shape shape{fresh.shape[0], fresh.shape[1], fresh.shape[2] / 4};
  Values four;
  for (std::int64_t i = 0; i < 4; ++i)
    four.push_back(builder.strided(fresh, shape, {shape[1] * shape[2] * 4, shape[2] * 4, 4}, {.constant = i}));
  const Value range = broadcast(builder.reduce(kernel::Prim::Maximum, axis_bit(2), largest, float32, four), shape);
  const Value steps = builder.map(steps_of, float32, {range});
  for (Value& x : four) x = builder.map(code_of, int32, {x, steps}, float32);
  return {builder.map(joined, int32, four), builder.cast(steps, int32)};
}

// Writes each token's [key heads, size] from the position in its `column` of the block table.
void write_pages(Builder& builder, const Value& cache, const Value& fresh, const Value& block_table, Column column) {
  const std::int64_t step = column == KeyStart ? page_size : 1;
  const auto write = [&](const Value& source, std::int64_t first, std::int64_t stride) {
    Value target = cache;
    target.shape = source.shape;
    target.shape[0] = numel(cache.shape);
    target.strides = {1, cache.shape[1] / fresh.shape[1], stride};
    target.offset.constant += first;
    const Value starts = builder.strided(block_table, source.shape, {1, 0, 0}, {.constant = column * fresh.shape[0]});
    builder.scatter(target, 0, starts, source, std::nullopt);
  };
  if (cache.dtype == int32) {
    const auto [codes, scale] = quantized(builder, fresh);
    write(codes, 0, step);
    write(scale, codes.shape[2] * step, 0);
  } else {
    write(fresh, 0, step);
  }
}

bool has_decoding_kernel(const PagedLayout& layout, Device device) {
  return item_size(layout.dtype) == 2 &&
         PagedAttention::can_append(layout.size, kernel::capabilities(device).largest_appended_head);
}

// The inputs are query, key, value, block_table, keys and values, and maybe cosines and sines.
constexpr OperationWith<PagedScores> paged_attention_op{
    {.name = "paged_attention"}, [](Builder& builder, const Call& call, const PagedScores& attributes) -> Values {
      const Value& query = call.inputs[0];
      const Value& block_table = call.inputs[3];
      const Value keys = builder.clone_to_update(call.inputs[4]);
      const Value values = builder.clone_to_update(call.inputs[5]);
      Values inputs{query, keys, values, block_table};
      if (attributes.appends) {
        inputs.insert(inputs.end(), call.inputs.begin() + 1, call.inputs.begin() + 3);
        inputs.insert(inputs.end(), call.inputs.begin() + 6, call.inputs.end());
      } else {
        write_pages(builder, keys, call.inputs[1], block_table, KeyStart);
        write_pages(builder, values, call.inputs[2], block_table, ValueStart);
      }
      const PagedAttention op{.tokens = query.shape[0],
                              .heads = query.shape[1],
                              .key_heads = call.inputs[1].shape[1],
                              .size = query.shape[2],
                              .scale = attributes.scale,
                              .window = attributes.window,
                              .softcap = attributes.softcap,
                              .is_short = attributes.is_short};
      return {builder.paged_attention(op, std::move(inputs)), keys, values};
    }};

}  // namespace

std::int64_t page_bytes(const PagedLayout& layout) {
  return layout.key_heads * page_size * stored_size(layout) *
         static_cast<std::int64_t>(item_size(stored_dtype(layout)));
}

bool are_short(const PagedLayout& layout, std::span<const PagedRun> runs, Device device) {
  return has_decoding_kernel(layout, device) && std::ranges::all_of(runs, [](const PagedRun& run) {
           return run.position + run.tokens <= PagedAttention::few_keys;
         });
}

bool can_append(const PagedLayout& layout, std::span<const PagedRun> runs, Device device) {
  if (layout.is_quantized || !has_decoding_kernel(layout, device)) return false;
  std::vector<std::int32_t> written;
  for (const PagedRun& run : runs) {
    if (run.tokens != 1) return false;
    written.push_back(run.pages[run.position / page_size]);
  }
  std::ranges::sort(written);
  // A run may go on where another ends in this same step.
  const auto follows_another = [&](const PagedRun& run) {
    return run.position > 0 && run.position % page_size == 0 &&
           std::ranges::binary_search(written, run.pages[run.position / page_size - 1]);
  };
  return std::ranges::adjacent_find(written) == written.end() && std::ranges::none_of(runs, follows_another);
}

Tensor grow_pages(const PagedLayout& layout, const Tensor& old, std::int64_t pages, Device device) {
  if (layout.size % 4 != 0 || layout.size > PagedAttention::largest_size) {
    fail<ValueError>("attention heads of size ", layout.size,
                     " are not supported; the size must be a multiple of 4 up to ", PagedAttention::largest_size);
  }
  const std::int64_t page = layout.key_heads * page_size * stored_size(layout);
  const TensorOptions stored{stored_dtype(layout), device};
  if (pages >= INT32_MAX / page)
    fail<OutOfMemory>("a cache of ", pages * page_size, " tokens has more than 2^31 elements in a layer");
  if (!kernel::capabilities(device).reads_narrow_floats && !layout.is_quantized && layout.dtype != float32)
    fail<DTypeError>("a cache on ", device, " holds float32, not ", layout.dtype);
  if (!old.defined()) return contiguous(zeros({pages + 1, page}, stored));
  return old.size(0) > pages ? old : concat({old, zeros({pages + 1 - old.size(0), page}, stored)});
}

Tensor make_block_table(const PagedLayout& layout, std::span<const PagedRun> runs, std::int64_t tokens,
                        std::int64_t pages, Device device) {
  std::int64_t listed = 0, room = std::max<std::int64_t>(pages, 1);
  for (const PagedRun& run : runs) listed += std::ssize(run.pages);
  while (room < listed) room *= 4;
  std::vector<std::int32_t> block_table(Columns * tokens + room + 1);
  std::int64_t token = 0;
  std::int64_t table = Columns * tokens;
  const std::int64_t size = stored_size(layout);
  const auto add = [&](std::int64_t position) {
    const std::int64_t start = block_table[table + position / page_size] * layout.key_heads * page_size * size;
    const std::int64_t slot = position % page_size;
    const std::array row{table, position + 1, start + slot, start + slot * size};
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
                       const PagedScores& scores, Tensor& keys, Tensor& values, const Tensors& rotation) {
  if (autograd::is_recorded({query, key, value})) fail<AutogradError>("paged_attention: there is no gradient");
  if (!rotation.empty() && !scores.appends) fail<ValueError>("paged_attention: only a step that appends can rotate");
  Record record(paged_attention_op, query.shape(), query.dtype(), scores);
  record.inputs({query, key, value, block_table, keys, values});
  for (const Tensor& table : rotation) record.input(table);
  std::vector<Tensor> results = record.submit_tuple(
      {{query.shape(), query.dtype()}, {keys.shape(), keys.dtype()}, {values.shape(), values.dtype()}});
  keys = std::move(results[1]);
  values = std::move(results[2]);
  return results[0];
}

}  // namespace frit::ops
