// Flash attention. A band of queries lies along the vector lanes, so the softmax needs no sums across lanes, and keys
// and values are read where they are.
#include <atomic>
#include <limits>

#include "backends/cpu/fused/vector_ops.hpp"
#include "backends/cpu/heavy.hpp"
#include "backends/cpu/targets.hpp"
#include "backends/cpu/threads.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/nn/attention.cpp"
#include <hwy/foreach_target.h>
// Highway itself has to come after foreach_target.h.
#include <hwy/highway.h>

#include "backends/cpu/fused/vector_math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using kernel::Attention;

template <class T>
class AttentionKernel final : public HeavyKernel {
 public:
  AttentionKernel(const Attention& op, const kernel::AnchorOp& anchor, int threads)
      : op_(op),
        anchor_(anchor),
        threads_(threads_for(op.batch * op.heads * op.queries * op.keys * (op.size + op.value_size) / 8, threads)),
        pitch_(round_up(std::max(op.size, op.value_size), band)) {}

  [[nodiscard]] std::int64_t workspace_bytes() const override { return threads_ * scratch_items() * sizeof(T); }

  // Bands of queries, or for the gradient whole heads of keys, are taken one by one: a causal mask makes them uneven.
  void run(const HeavyArgs& args) const override {
    const std::int64_t bands = ceil_div(op_.queries, band);
    const std::int64_t items = op_.batch * (op_.gradient ? op_.key_heads : op_.heads * bands);
    std::atomic<std::int64_t> next = 0;
    parallel_for(std::min<std::int64_t>(threads_, items), threads_, [&](std::int64_t thread, std::int64_t) {
      Worker worker(*this, args, reinterpret_cast<T*>(args.workspace) + thread * scratch_items());
      for (std::int64_t item = next++; item < items; item = next++) {
        if (op_.gradient) {
          worker.differentiate(item / op_.key_heads, item % op_.key_heads);
        } else {
          worker.attend({item / bands / op_.heads, item / bands % op_.heads, (bands - 1 - item % bands) * band});
        }
      }
    });
  }

 private:
  using D = hn::ScalableTag<T>;
  using V = hn::Vec<D>;
  static constexpr std::int64_t lanes = hn::MaxLanes(D());
  static constexpr std::int64_t vectors = lanes * sizeof(T) == 64 ? 4 : 2;
  static constexpr std::int64_t band = vectors * lanes;
  static constexpr std::int64_t patch_rows = 6;
  static constexpr std::int64_t block_keys = 48;
  static constexpr T lowest = -std::numeric_limits<T>::infinity();

  struct Matrix {
    T* data;
    Pitch pitch;

    [[nodiscard]] Matrix turned() const { return {data, {pitch.column, pitch.row}}; }
  };

  // c (+)= a b, for `band` contiguous columns of b and c.
  static HWY_NOINLINE void multiply(Matrix c, Matrix a, Matrix b, std::int64_t rows, std::int64_t depth, bool adds) {
    const D d;
    for (std::int64_t row = 0; row < rows; row += patch_rows) {
      std::array<V, patch_rows * vectors> sums;
      std::array<std::int64_t, patch_rows> at;  // Rows past the edge repeat the last one.
      HWY_UNROLL(6)
      for (std::int64_t i = 0; i < patch_rows; ++i) at[i] = std::min(row + i, rows - 1);
      HWY_UNROLL(24)
      for (std::int64_t i = 0; i < patch_rows * vectors; ++i)
        sums[i] = adds ? hn::Load(d, c.data + at[i / vectors] * c.pitch.row + i % vectors * lanes) : hn::Zero(d);
      for (std::int64_t k = 0; k < depth; ++k) {
        HWY_UNROLL(24)
        for (std::int64_t i = 0; i < patch_rows * vectors; ++i) {
          sums[i] = hn::MulAdd(hn::Set(d, a.data[at[i / vectors] * a.pitch.row + k * a.pitch.column]),
                               hn::Load(d, b.data + k * b.pitch.row + i % vectors * lanes), sums[i]);
        }
      }
      HWY_UNROLL(24)
      for (std::int64_t i = 0; i < patch_rows * vectors; ++i)
        hn::Store(sums[i], d, c.data + at[i / vectors] * c.pitch.row + i % vectors * lanes);
    }
  }

  [[nodiscard]] std::int64_t scratch_items() const {
    return round_up(band * (4 * block_keys + 5 * pitch_ + 2) + (op_.gradient ? 2 * op_.keys * pitch_ : 0), 64);
  }

  // One thread's work. Its tiles have a row for each key or column, and a lane for each query of the band.
  class Worker {
   public:
    struct Band {
      std::int64_t batch, head, first;
    };

    Worker(const AttentionKernel& kernel, const HeavyArgs& args, T* scratch)
        : op_(kernel.op_), anchor_(kernel.anchor_), args_(args), pitch_(kernel.pitch_), free_(scratch) {}

    void attend(const Band& at) {
      enter(at);
      pack(queries_.turned(), queries_of(Attention::Query), op_.size);
      std::fill_n(sums_.data, op_.value_size * band, T{0});
      std::fill_n(top_, band, lowest);
      std::fill_n(total_, band, T{0});
      for (std::int64_t first = seen_.begin; first < seen_.end; first += block_keys) {
        const std::int64_t keys = score(first);
        for (std::int64_t lane = 0; lane < band; lane += lanes) weigh(lane, keys);
        multiply(sums_, keys_of(Attention::Value, first).turned(), scores_, op_.value_size, keys, true);
      }
      T* log_sums = reinterpret_cast<T*>(args_.results[1]) + first_row();
      for (std::int64_t i = 0; i < count_; ++i) {
        log_sums[i] = op_.splits_log_sums ? top_[i] : top_[i] + std::log(total_[i]);
        if (op_.splits_log_sums) log_sums[op_.batch * op_.heads * op_.queries + i] = std::log(total_[i]);
        total_[i] = total_[i] == 0 ? 0 : 1 / total_[i];
      }
      for (std::int64_t i = 0; i < op_.value_size * band; i += lanes)
        hn::Store(hn::Mul(hn::Load(D(), sums_.data + i), hn::Load(D(), total_ + i % band)), D(), sums_.data + i);
      copy(result(0, at.head, at.first), sums_.turned(), count_, op_.value_size);
    }

    void differentiate(std::int64_t batch, std::int64_t key_head) {
      const Matrix key_sums{free_, {pitch_, 1}};
      const Matrix value_sums{free_ + op_.keys * pitch_, {pitch_, 1}};
      std::fill_n(free_, 2 * op_.keys * pitch_, T{0});
      for (std::int64_t head = key_head * sharing(); head < (key_head + 1) * sharing(); ++head) {
        for (std::int64_t first = 0; first < op_.queries; first += band)
          differentiate_band({batch, head, first}, key_sums, value_sums);
      }
      copy(result(1, key_head, 0), key_sums, op_.keys, op_.size);
      copy(result(2, key_head, 0), value_sums, op_.keys, op_.value_size);
    }

   private:
    struct Range {
      std::int64_t begin, end;
    };

    T* take(std::int64_t rows) { return std::exchange(free_, free_ + rows * band); }

    static void copy(Matrix to, Matrix from, std::int64_t rows, std::int64_t columns) {
      copy_function(sizeof(T))({to.data, to.pitch, from.data, from.pitch, rows, columns});
    }

    // Copies the band's rows into a tile of `pitch_ * band` items, with zeros in the lanes that it leaves.
    void pack(Matrix to, Matrix from, std::int64_t columns) const {
      if (count_ < band || columns < pitch_) std::fill_n(to.data, pitch_ * band, T{0});
      copy(to, from, count_, columns);
    }

    void enter(const Band& at) {
      at_ = at;
      count_ = std::min(band, op_.queries - at.first);
      seen_ = {neighbours_of(at.first, true).begin, neighbours_of(at.first + count_ - 1, true).end};
    }

    // The keys that a query sees, or the queries that see a key. Both ends grow with the position.
    [[nodiscard]] Range neighbours_of(std::int64_t position, bool is_query) const {
      Range range{0, is_query ? op_.keys : op_.queries};
      const auto within = [&](std::int64_t begin, std::int64_t end) {
        range = {std::max(range.begin, begin), std::min(range.end, end)};
      };
      if (op_.causal) within(is_query ? 0 : position, is_query ? position + 1 : op_.queries);
      if (op_.window > 0) within(position - op_.window + 1, position + op_.window);
      if (op_.packed) {
        const auto* bounds = reinterpret_cast<const std::int32_t*>(args_.inputs[op_.sequences_input()]);
        within(bounds[2 * (at_.batch * op_.keys + position)], bounds[2 * (at_.batch * op_.keys + position) + 1]);
      }
      return range;
    }

    [[nodiscard]] std::int64_t sharing() const { return op_.heads / op_.key_heads; }
    [[nodiscard]] std::int64_t first_row() const {
      return (at_.batch * op_.heads + at_.head) * op_.queries + at_.first;
    }

    [[nodiscard]] Matrix view(const std::byte* base, const Strides& strides, std::int64_t head,
                              std::int64_t row) const {
      T* start = reinterpret_cast<T*>(const_cast<std::byte*>(base));
      return {start + at_.batch * strides[0] + head * strides[1] + row * strides[2], {strides[2], strides[3]}};
    }
    [[nodiscard]] Matrix queries_of(std::size_t input) const {
      return view(args_.inputs[input], anchor_.inputs[input].strides, at_.head, at_.first);
    }
    [[nodiscard]] Matrix keys_of(std::size_t input, std::int64_t first) const {
      return view(args_.inputs[input], anchor_.inputs[input].strides, at_.head / sharing(), first);
    }
    [[nodiscard]] Matrix result(std::size_t output, std::int64_t head, std::int64_t row) const {
      return view(args_.results[output], anchor_.outputs[output].strides, head, row);
    }

    // Fills in the scaled and masked scores of a block of keys, and its dropout factors. Returns its length.
    std::int64_t score(std::int64_t first) {
      const D d;
      const std::int64_t keys = std::min(block_keys, seen_.end - first);
      multiply(scores_, keys_of(Attention::Key, first), queries_, keys, op_.size, false);
      if (op_.masked) {
        Matrix mask = queries_of(op_.mask_input());
        mask.data += first * mask.pitch.column;
        if (count_ < band) std::fill_n(slopes_.data, keys * band, T{0});
        copy(slopes_, mask.turned(), keys,
             count_);  // This way round, a mask that all queries share is copied by vectors.
      }
      if (op_.softcap > 0) cap(keys);
      const V scale = hn::Set(d, static_cast<T>(op_.softcap > 0 ? op_.softcap : op_.scale));
      for (std::int64_t i = 0; i < keys * band; i += lanes) {
        V score = hn::Mul(hn::Load(d, scores_.data + i), scale);
        if (op_.masked) score = hn::Add(score, hn::Load(d, slopes_.data + i));
        hn::Store(score, d, scores_.data + i);
      }
      for (std::int64_t key = 0; key < keys && (op_.causal || op_.is_local()); ++key)
        hide(first + key, scores_.data + key * band);
      for (std::int64_t key = 0; key < keys && op_.dropout > 0; ++key) draw(first + key, factors_ + key * band);
      return keys;
    }

    // Leaves the products in units of the cap, and the slope of that function in `cap_slopes_`.
    void cap(std::int64_t keys) {
      const D d;
      const V scale = hn::Set(d, static_cast<T>(op_.scale / op_.softcap));
      for (std::int64_t i = 0; i < keys * band; i += lanes) {
        const V capped = math::tanh(hn::Mul(hn::Load(d, scores_.data + i), scale));
        hn::Store(capped, d, scores_.data + i);
        hn::Store(hn::NegMulAdd(capped, capped, hn::Set(d, T{1})), d, cap_slopes_ + i);
      }
    }

    void hide(std::int64_t key, T* scores) const {
      const D d;
      const Range seeing = neighbours_of(key, false);
      if (seeing.begin <= at_.first && seeing.end >= at_.first + count_) return;
      for (std::int64_t lane = 0; lane < band; lane += lanes) {
        const auto before = [&](std::int64_t query) HWY_ATTR {
          return hn::FirstN(d, std::clamp<std::int64_t>(query - at_.first - lane, 0, lanes));
        };
        const auto sees = hn::AndNot(before(seeing.begin), before(seeing.end));
        hn::Store(hn::IfThenElse(sees, hn::Load(d, scores + lane), hn::Set(d, lowest)), d, scores + lane);
      }
    }

    void draw(std::int64_t key, T* factors) const {
      constexpr std::int64_t count = round_up(band, block);
      const auto* seeds = reinterpret_cast<const std::int64_t*>(args_.inputs[anchor_.inputs.size() - 1]);
      alignas(64) std::array<std::array<std::int64_t, count>, 4> words;
      words[0].fill(seeds[0]);
      words[1].fill(seeds[1]);
      for (std::int64_t i = 0; i < count; ++i) words[2][i] = (first_row() + i) << 32 | key;
      primitive_function(kernel::Prim::RandomBits, int64)({.out = words[3].data(),
                                                           .in = {words[0].data(), words[1].data(), words[2].data()},
                                                           .mask = {0, 0, ~std::size_t{0}},
                                                           .count = count});
      const std::int64_t threshold = op_.dropout_threshold();
      const auto scale = static_cast<T>(op_.dropout_scale());
      for (std::int64_t i = 0; i < band; ++i) factors[i] = (words[3][i] >> 8 & 0xffffff) >= threshold ? scale : T{0};
    }

    [[nodiscard]] HWY_INLINE V after_dropout(V weight, std::int64_t at) const {
      return op_.dropout > 0 ? hn::Mul(weight, hn::Load(D(), factors_ + at)) : weight;
    }

    // A query that sees no key has no weights, where subtracting its maximum would give NaN.
    static HWY_INLINE V finite(V top) { return hn::IfThenZeroElse(hn::Eq(top, hn::Set(D(), lowest)), top); }

    // Turns one vector's scores into weights, and rescales what has been summed under the former maximum.
    void weigh(std::int64_t lane, std::int64_t keys) {
      const D d;
      const V before = hn::Load(d, top_ + lane);
      V top = before;
      for (std::int64_t i = lane; i < keys * band; i += band) top = math::maximum(top, hn::Load(d, scores_.data + i));
      const V shift = finite(top);
      const V fading = math::exp(hn::Sub(before, shift));
      V total = hn::Zero(d);
      for (std::int64_t i = lane; i < keys * band; i += band) {
        const V weight = math::exp(hn::Sub(hn::Load(d, scores_.data + i), shift));
        total = hn::Add(total, weight);
        hn::Store(after_dropout(weight, i), d, scores_.data + i);
      }
      hn::Store(top, d, top_ + lane);
      hn::Store(hn::MulAdd(hn::Load(d, total_ + lane), fading, total), d, total_ + lane);
      for (std::int64_t i = lane; i < op_.value_size * band; i += band)
        hn::Store(hn::Mul(hn::Load(d, sums_.data + i), fading), d, sums_.data + i);
    }

    // Afterwards `top_` holds each query's logarithmic sum, and `total_` the product of its output and the output's
    // gradient.
    void load_band() {
      const D d;
      pack(queries_.turned(), queries_of(Attention::Query), op_.size);
      pack(query_rows_, queries_of(Attention::Query), op_.size);
      pack(incoming_.turned(), queries_of(Attention::OutputGradient), op_.value_size);
      pack(incoming_rows_, queries_of(Attention::OutputGradient), op_.value_size);
      pack(sums_.turned(), queries_of(Attention::Output), op_.value_size);
      std::fill_n(top_, band, T{0});
      std::copy_n(reinterpret_cast<const T*>(args_.inputs[Attention::LogSum]) + first_row(), count_, top_);
      for (std::int64_t lane = 0; lane < band; lane += lanes) {
        V total = hn::Zero(d);
        for (std::int64_t i = lane; i < op_.value_size * band; i += band)
          total = hn::MulAdd(hn::Load(d, sums_.data + i), hn::Load(d, incoming_.data + i), total);
        hn::Store(total, d, total_ + lane);
        hn::Store(finite(hn::Load(d, top_ + lane)), d, top_ + lane);
      }
    }

    // Adds the band's `rows`, weighted by a tile, to the sums of the keys from `first`.
    void spread(Matrix sums, std::int64_t first, std::int64_t keys, Matrix weights, Matrix rows,
                std::int64_t size) const {
      for (std::int64_t column = 0; column < size; column += band) {
        multiply({sums.data + first * pitch_ + column, sums.pitch}, weights, {rows.data + column, rows.pitch}, keys,
                 count_, true);
      }
    }

    void differentiate_band(const Band& at, Matrix key_sums, Matrix value_sums) {
      const D d;
      const V scale = hn::Set(d, static_cast<T>(op_.scale));
      enter(at);
      load_band();
      if (seen_.begin >= seen_.end) std::fill_n(sums_.data, op_.size * band, T{0});
      for (std::int64_t first = seen_.begin; first < seen_.end; first += block_keys) {
        const std::int64_t keys = score(first);
        multiply(slopes_, keys_of(Attention::Value, first), incoming_, keys, op_.value_size, false);
        for (std::int64_t i = 0; i < keys * band; i += lanes) {
          const V weight = math::exp(hn::Sub(hn::Load(d, scores_.data + i), hn::Load(d, top_ + i % band)));
          const V kept = after_dropout(weight, i);
          V slope = hn::MulSub(kept, hn::Load(d, slopes_.data + i), hn::Mul(weight, hn::Load(d, total_ + i % band)));
          if (op_.softcap > 0) slope = hn::Mul(slope, hn::Load(d, cap_slopes_ + i));
          hn::Store(kept, d, scores_.data + i);
          hn::Store(hn::Mul(slope, scale), d, slopes_.data + i);
        }
        multiply(sums_, keys_of(Attention::Key, first).turned(), slopes_, op_.size, keys, first > seen_.begin);
        spread(key_sums, first, keys, slopes_, query_rows_, op_.size);
        spread(value_sums, first, keys, scores_, incoming_rows_, op_.value_size);
      }
      copy(result(0, at.head, at.first), sums_.turned(), count_, op_.size);
    }

    const Attention& op_;
    const kernel::AnchorOp& anchor_;
    const HeavyArgs& args_;
    std::int64_t pitch_;
    T* free_;
    Matrix scores_{take(block_keys), {band, 1}};
    Matrix slopes_{take(block_keys), {band, 1}};
    T* factors_ = take(block_keys);
    T* cap_slopes_ = take(block_keys);
    Matrix queries_{take(pitch_), {band, 1}};
    Matrix incoming_{take(pitch_), {band, 1}};
    Matrix sums_{take(pitch_), {band, 1}};
    Matrix query_rows_{take(pitch_), {pitch_, 1}};
    Matrix incoming_rows_{take(pitch_), {pitch_, 1}};
    T* top_ = take(1);
    T* total_ = take(1);
    Band at_{};
    std::int64_t count_ = 0;  // Of the band's queries.
    Range seen_{};            // The keys that any of them sees.
  };

  Attention op_;
  kernel::AnchorOp anchor_;
  int threads_;
  std::int64_t pitch_;
};

std::unique_ptr<HeavyKernel> make_attention(const Attention& op, const kernel::AnchorOp& anchor, int threads) {
  if (anchor.inputs[0].dtype == float64) return std::make_unique<AttentionKernel<double>>(op, anchor, threads);
  return std::make_unique<AttentionKernel<float>>(op, anchor, threads);
}

}  // namespace
}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {

HWY_EXPORT(make_attention);

std::unique_ptr<HeavyKernel> make_heavy(const kernel::Attention& op, const kernel::AnchorOp& anchor, int threads) {
  return HWY_DYNAMIC_DISPATCH(make_attention)(op, anchor, threads);
}

}  // namespace frit::cpu
#endif
