// A block is the queries of a few neighbouring tokens of one sequence that share a head of keys. It goes over the pages
// a few at a time, and keeps a running softmax.
#include <algorithm>
#include <array>
#include <atomic>
#include <numbers>

#include "backends/cpu/heavy.hpp"
#include "backends/cpu/targets.hpp"
#include "backends/cpu/threads.hpp"
#include "kernel/quantized_cache.hpp"

#ifndef FRIT_PAGED_ATTENTION_SIZES
#define FRIT_PAGED_ATTENTION_SIZES
namespace frit::cpu {
namespace {

constexpr std::int64_t span_keys = 4 * kernel::PagedAttention::page_size;

std::int64_t block_tokens(const kernel::PagedAttention& op) {
  constexpr std::int64_t wanted_rows = 48;
  return std::min(op.tokens, ceil_div(wanted_rows, op.sharing()));
}

// A dequantized page, and for each row of a block: its query, sum and scores, its largest score and its total weight.
std::int64_t scratch_floats(const kernel::PagedAttention& op) {
  return kernel::PagedAttention::page_size * op.size +
         round_up(block_tokens(op) * op.sharing() * (2 * op.size + span_keys + 2), 16);
}

}  // namespace
}  // namespace frit::cpu
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/nn/paged_attention.cpp"
#include <hwy/foreach_target.h>
// Highway itself has to come after foreach_target.h.
#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include "backends/cpu/fused/vector_math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using kernel::PagedAttention;
using enum PagedAttention::Input;

using Floats = hn::CappedTag<float, 16>;
using Words = hn::RebindToSigned<Floats>;
constexpr std::int64_t lanes = hn::MaxLanes(Floats());
constexpr std::int64_t page_size = PagedAttention::page_size;
constexpr std::int64_t line = 16;  // The words in a line of the processor's cache.

// c (+)= a b, for a dense b [depth, columns].
struct SmallMatmul {
  const float* a;
  std::int64_t a_pitch;
  const float* b;
  std::int64_t depth, columns;
  float* c;
  std::int64_t c_pitch;
  bool accumulates;
  const float* upcoming;  // The next b, which a few rows prefetch since they wait for memory.
};

template <std::int64_t rows, std::int64_t vectors, class D>
HWY_INLINE void multiply_patch(D d, const SmallMatmul& matmul, std::int64_t column) {
  constexpr std::int64_t width = hn::MaxLanes(D());
  const auto target = [&](std::int64_t i) {
    return matmul.c + i / vectors * matmul.c_pitch + column + i % vectors * width;
  };
  std::array<hn::Vec<D>, rows * vectors> sums;
  HWY_UNROLL(12)
  for (std::int64_t i = 0; i < rows * vectors; ++i)
    sums[i] = matmul.accumulates ? hn::LoadU(d, target(i)) : hn::Zero(d);
  const float* b = matmul.b + column;
  for (std::int64_t k = 0; k < matmul.depth; ++k, b += matmul.columns) {
    if constexpr (rows <= 4) {
      HWY_UNROLL(4)
      for (std::int64_t i = 0; i < vectors * width; i += line) hwy::Prefetch(matmul.upcoming + (b - matmul.b) + i);
    }
    HWY_UNROLL(12)
    for (std::int64_t i = 0; i < rows * vectors; ++i) {
      sums[i] = hn::MulAdd(hn::Set(d, matmul.a[i / vectors * matmul.a_pitch + k]),
                           hn::LoadU(d, b + i % vectors * width), sums[i]);
    }
  }
  HWY_UNROLL(12)
  for (std::int64_t i = 0; i < rows * vectors; ++i) hn::StoreU(sums[i], d, target(i));
}

template <std::int64_t rows = 6>
void multiply(SmallMatmul matmul, std::int64_t count) {
  constexpr std::int64_t vectors = std::min<std::int64_t>(rows > 3 ? 2 : 4, page_size / lanes);
  for (; count >= rows; count -= rows, matmul.a += rows * matmul.a_pitch, matmul.c += rows * matmul.c_pitch) {
    std::int64_t column = 0;
    for (; column + vectors * lanes <= matmul.columns; column += vectors * lanes)
      multiply_patch<rows, vectors>(Floats(), matmul, column);
    const hn::CappedTag<float, 4> few;
    for (; column < matmul.columns; column += hn::MaxLanes(few)) multiply_patch<rows, 1>(few, matmul, column);
  }
  if constexpr (rows > 1) multiply<rows == 6 ? 4 : rows / 2>(matmul, count);
}

// `size` is a multiple of 4.
HWY_INLINE void scale_row(const float* from, float factor, std::int64_t size, float* to) {
  const hn::CappedTag<float, 4> few;
  std::int64_t i = 0;
  for (; i + lanes <= size; i += lanes)
    hn::StoreU(hn::Mul(hn::LoadU(Floats(), from + i), hn::Set(Floats(), factor)), Floats(), to + i);
  for (; i < size; i += hn::MaxLanes(few))
    hn::StoreU(hn::Mul(hn::LoadU(few, from + i), hn::Set(few, factor)), few, to + i);
}

HWY_INLINE hn::Vec<Floats> scales_of(hn::Vec<Words> steps) {
  constexpr auto step = static_cast<float>(std::numbers::ln2 / kernel::quantized_cache::scale_steps);
  return math::exp(hn::Mul(hn::ConvertTo(Floats(), steps), hn::Set(Floats(), step)));
}

void dequantize_keys(const std::int32_t* page, std::int64_t size, float* keys) {
  for (std::int64_t key = 0; key < page_size; key += lanes) {
    const auto scales = scales_of(hn::LoadU(Words(), page + size / 4 * page_size + key));
    for (std::int64_t i = 0; i < size; i += 4) {
      auto codes = hn::LoadU(Words(), page + i / 4 * page_size + key);
      HWY_UNROLL(4)
      for (std::int64_t j = 3; j >= 0; --j, codes = hn::ShiftLeft<8>(codes)) {
        hn::StoreU(hn::Mul(hn::ConvertTo(Floats(), hn::ShiftRight<24>(codes)), scales), Floats(),
                   keys + (i + j) * page_size + key);
      }
    }
  }
}

void dequantize_values(const std::int32_t* page, std::int64_t size, float* values) {
  const auto words = static_cast<std::int32_t>(kernel::quantized_cache::words(size));
  const auto starts = hn::Mul(hn::Iota(Words(), 0), hn::Set(Words(), words));
  std::array<float, page_size> scales;
  for (std::int64_t key = 0; key < page_size; key += lanes)
    hn::StoreU(scales_of(hn::GatherIndex(Words(), page + key * words + size / 4, starts)), Floats(), &scales[key]);
  for (std::int64_t key = 0; key < page_size; ++key) {
    const auto* codes = reinterpret_cast<const std::int8_t*>(page + key * words);
    std::int64_t i = 0;
    for (; i + lanes <= size; i += lanes) {
      const auto wide = hn::PromoteTo(Words(), hn::LoadU(hn::Rebind<std::int8_t, Words>(), codes + i));
      hn::StoreU(hn::Mul(hn::ConvertTo(Floats(), wide), hn::Set(Floats(), scales[key])), Floats(),
                 values + key * size + i);
    }
    HWY_UNROLL(1)
    for (; i < size; ++i) values[key * size + i] = static_cast<float>(codes[i]) * scales[key];
  }
}

class Block {
 public:
  Block(const PagedAttention& op, bool is_quantized, const HeavyArgs& args, float* scratch, std::int64_t first,
        std::int64_t end, std::int64_t key_head)
      : op_(op),
        is_quantized_(is_quantized),
        args_(args),
        block_table_(reinterpret_cast<const std::int32_t*>(args.inputs[BlockTable])),
        first_(first),
        key_head_(key_head),
        rows_((end - first) * op.sharing()),
        page_(scratch),
        scores_(page_ + page_size * op.size),
        queries_(scores_ + rows_ * span_keys),
        sums_(queries_ + rows_ * op.size),
        tops_(sums_ + rows_ * op.size),
        totals_(tops_ + rows_) {}

  void attend() {
    const std::int64_t size = op_.size;
    std::int64_t longest = 0;
    for (std::int64_t row = 0; row < rows_; ++row) {
      const float* query = input(Query) + position_of(row);
      scale_row(query, static_cast<float>(op_.scale), size, queries_ + row * size);
      longest = std::max(longest, length_of(row));
    }
    std::fill_n(sums_, rows_ * size, 0.0F);
    std::fill_n(tops_, rows_, hwy::LowestValue<float>());
    std::fill_n(totals_, rows_, 0.0F);
    for (std::int64_t start = first_key_of(0) / page_size * page_size; start < longest; start += span_keys) {
      const std::int64_t keys = std::min(span_keys, longest - start);
      for (std::int64_t key = 0; key < keys; key += page_size) {
        const float* next = key + page_size < keys ? stored(Keys, start + key + page_size) : stored(Values, start);
        const auto [page, upcoming] = read(Keys, start + key, next);
        multiply({queries_, size, page, size, page_size, scores_ + key, span_keys, false, upcoming}, rows_);
      }
      for (std::int64_t row = 0; row < rows_; ++row)
        weigh(row, keys, first_key_of(row) - start, length_of(row) - start);
      for (std::int64_t key = 0; key < keys; key += page_size) {
        const float* next =
            stored(key + page_size < keys ? Values : Keys, std::min(start + key + page_size, longest - 1));
        const auto [page, upcoming] = read(Values, start + key, next);
        multiply({scores_ + key, span_keys, page, std::min(page_size, keys - key), size, sums_, size, true, upcoming},
                 rows_);
      }
    }
    for (std::int64_t row = 0; row < rows_; ++row) {
      float* result = reinterpret_cast<float*>(args_.results[0]) + position_of(row);
      scale_row(sums_ + row * size, 1 / totals_[row], size, result);
    }
  }

 private:
  [[nodiscard]] const float* input(std::size_t which) const {
    return reinterpret_cast<const float*>(args_.inputs[which]);
  }
  [[nodiscard]] std::int64_t length_of(std::int64_t row) const {
    return block_table_[op_.tokens + first_ + row / op_.sharing()];
  }
  [[nodiscard]] std::int64_t first_key_of(std::int64_t row) const {
    return op_.window > 0 ? std::max<std::int64_t>(length_of(row) - op_.window, 0) : 0;
  }
  [[nodiscard]] std::int64_t position_of(std::int64_t row) const {
    const std::int64_t sharing = op_.sharing();
    return ((first_ + row / sharing) * op_.heads + key_head_ * sharing + row % sharing) * op_.size;
  }
  [[nodiscard]] std::int64_t page_words() const {
    return page_size * (is_quantized_ ? kernel::quantized_cache::words(op_.size) : op_.size);
  }
  // The page that has `key`.
  [[nodiscard]] const float* stored(std::size_t which, std::int64_t key) const {
    const std::int64_t head = block_table_[block_table_[first_] + key / page_size] * op_.key_heads + key_head_;
    return input(which) + head * page_words();
  }
  // That page in floats, and what to prefetch while it is multiplied.
  [[nodiscard]] std::array<const float*, 2> read(std::size_t which, std::int64_t key, const float* next) const {
    if (!is_quantized_) return {stored(which, key), next};
    for (std::int64_t i = 0; i < page_words(); i += line) hwy::Prefetch(next + i);
    const auto* words = reinterpret_cast<const std::int32_t*>(stored(which, key));
    (which == Keys ? dequantize_keys : dequantize_values)(words, op_.size, page_);
    return {page_, page_};
  }

  // Turns a row's scores into weights, of which only those from `hidden` up to `visible` are not zero.
  void weigh(std::int64_t row, std::int64_t keys, std::int64_t hidden, std::int64_t visible) {
    const Floats d;
    float* scores = scores_ + row * span_keys;
    const std::int64_t end = round_up(keys, lanes);
    if (op_.softcap > 0) {
      const auto cap = hn::Set(d, static_cast<float>(op_.softcap));
      for (std::int64_t key = 0; key < end; key += lanes)
        hn::StoreU(hn::Mul(math::tanh(hn::Div(hn::LoadU(d, scores + key), cap)), cap), d, scores + key);
    }
    std::fill_n(scores, std::clamp<std::int64_t>(hidden, 0, end), -std::numeric_limits<float>::infinity());
    std::fill(scores + std::clamp<std::int64_t>(visible, 0, end), scores + end,
              -std::numeric_limits<float>::infinity());
    auto top = hn::Set(d, tops_[row]);
    for (std::int64_t key = 0; key < end; key += lanes) top = hn::Max(top, hn::LoadU(d, scores + key));
    top = hn::MaxOfLanes(d, top);
    auto total = hn::Zero(d);
    for (std::int64_t key = 0; key < end; key += lanes) {
      const auto weights = math::exp(hn::Sub(hn::LoadU(d, scores + key), top));
      total = hn::Add(total, weights);
      hn::StoreU(weights, d, scores + key);
    }
    const float kept = hn::GetLane(math::exp(hn::Sub(hn::Set(d, tops_[row]), top)));
    tops_[row] = hn::GetLane(top);
    totals_[row] = totals_[row] * kept + hn::ReduceSum(d, total);
    float* sums = sums_ + row * op_.size;
    scale_row(sums, kept, op_.size, sums);
  }

  const PagedAttention& op_;
  bool is_quantized_;
  const HeavyArgs& args_;
  const std::int32_t* block_table_;
  std::int64_t first_, key_head_, rows_;
  float *page_, *scores_, *queries_, *sums_, *tops_, *totals_;
};

// Blocks differ in length, so threads take them as they get free, the later and longer ones first.
void attend_to_pages(const PagedAttention& op, bool is_quantized, const HeavyArgs& args, int threads) {
  const auto* starts = reinterpret_cast<const std::int32_t*>(args.inputs[PagedAttention::BlockTable]);
  const std::int64_t most = block_tokens(op);
  const auto opens_block = [&](std::int64_t token) { return token % most == 0 || starts[token] != starts[token - 1]; };
  std::atomic<std::int64_t> remaining = op.tokens * op.key_heads;
  parallel_for(threads, threads, [&](std::int64_t member, std::int64_t) {
    float* scratch = reinterpret_cast<float*>(args.workspace) + member * scratch_floats(op);
    for (std::int64_t item = 0; (item = remaining.fetch_sub(1, std::memory_order_relaxed) - 1) >= 0;) {
      const std::int64_t first = item / op.key_heads;
      if (!opens_block(first)) continue;
      std::int64_t end = first + 1;
      while (end < op.tokens && !opens_block(end)) ++end;
      Block(op, is_quantized, args, scratch, first, end, item % op.key_heads).attend();
    }
  });
}

}  // namespace
}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {
namespace {

HWY_EXPORT(attend_to_pages);

class PagedAttentionKernel final : public HeavyKernel {
 public:
  // The lengths are not known yet, so the work is that of a usual one.
  PagedAttentionKernel(const kernel::PagedAttention& op, bool is_quantized, int threads)
      : op_(op),
        is_quantized_(is_quantized),
        threads_(threads_for(op.tokens * op.heads * op.size * 2 * span_keys, threads)) {}

  [[nodiscard]] std::int64_t workspace_bytes() const override { return 4 * scratch_floats(op_) * threads_; }
  void run(const HeavyArgs& args) const override {
    HWY_DYNAMIC_DISPATCH(attend_to_pages)(op_, is_quantized_, args, threads_);
  }

 private:
  kernel::PagedAttention op_;
  bool is_quantized_;
  int threads_;
};

}  // namespace

std::unique_ptr<HeavyKernel> make_heavy(const kernel::PagedAttention& op, const kernel::AnchorOp& anchor, int threads) {
  return std::make_unique<PagedAttentionKernel>(op, anchor.inputs[kernel::PagedAttention::Keys].dtype == int32,
                                                threads);
}

}  // namespace frit::cpu
#endif
