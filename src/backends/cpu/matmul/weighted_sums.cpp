// Convolutions and linear layers. A patch of pixels and filters is summed in registers from first tap to last, gets its
// epilogue there, and is stored once. Pixels are read where they are, and weights from a packed form. The pixels of a
// patch meet the padding alike, so that is skipped.
#include "backends/cpu/matmul/weighted_sums.hpp"

#include <atomic>
#include <numeric>

#include "backends/cpu/matmul/packed_weights.hpp"
#include "backends/cpu/targets.hpp"
#include "backends/cpu/threads.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/matmul/weighted_sums.cpp"
#include <hwy/foreach_target.h>
// Highway itself has to come after foreach_target.h.
#include <hwy/cache_control.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using D = hn::ScalableTag<float>;

constexpr std::int64_t lanes = hn::MaxLanes(D());
constexpr std::int64_t line = 16;  // Of the cache.
constexpr std::int64_t most_pixels = 6;
constexpr std::int64_t vectors = lanes == line ? 4 : 2;
constexpr std::int64_t panel_filters = vectors * lanes;
// A block of panels stays in the second-level cache, beside the next, while a band of pixels passes.
constexpr std::int64_t block_floats = (lanes == line ? 256 : 96) << 8;
constexpr std::int64_t band_floats = 1 << 18;
constexpr std::int64_t least_block_floats = 1 << 12;
constexpr std::int64_t least_band_pixels = 96;
constexpr std::int64_t items_per_thread = 12;
constexpr std::int64_t most_depth = 1 << 13;
// After this many terms a sum is set aside and a new one begun, so that rounding errors grow slowly. The shorter stint
// halves them and costs about 3%. Linear layers take it, since attention magnifies their errors.
constexpr std::int64_t linear_stint = 128;
constexpr std::int64_t window_stint = 384;

// Neighbouring elements of a window, and where their weights start in a panel.
struct Run {
  std::int64_t begin, end;
  std::int64_t weights;
  bool ends_stint;
};
using Runs = std::vector<Run>;

struct Strip {
  std::array<const float*, most_pixels> inputs{};
  std::array<std::int64_t, most_pixels> outputs{};
  std::int64_t pixels = 0;
};

// What is fetched into the cache during a patch, a little after every four steps.
struct Lookahead {
  const float* weights;
  std::int64_t pace;
};

// The panels that a strip meets, and where its results go.
struct Block {
  const float* weights;
  std::int64_t panel_floats;
  std::int64_t first_filter, end_filter;
  float* result;
  Epilogue epilogue;
  std::int64_t pitch;
};

// sum += a * b, in the sum's own register. GCC would move the sums about, and runs out of registers.
HWY_INLINE void accumulate(hn::Vec<D>& sum, hn::Vec<D> a, hn::Vec<D> b) {
#if HWY_COMPILER_GCC_ACTUAL && HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  auto raw = sum.raw;
  asm volatile("vfmadd231ps %2, %1, %0" : "+v"(raw) : "v"(a.raw), "v"(b.raw));
  sum.raw = raw;
#else
  sum = hn::MulAdd(a, b, sum);
#endif
}

template <std::int64_t pixels>
HWY_INLINE void add_step(std::array<hn::Vec<D>, pixels * vectors>& sums,
                         const std::array<const float*, most_pixels>& inputs, std::int64_t k, const float* weights) {
  HWY_UNROLL(6)
  for (std::int64_t i = 0; i < pixels; ++i) {
    const auto factor = hn::Set(D(), inputs[i][k]);
    HWY_UNROLL(4)
    for (std::int64_t j = 0; j < vectors; ++j)
      accumulate(sums[i * vectors + j], factor, hn::Load(D(), weights + j * lanes));
  }
}

// Like maximum(x, 0), it keeps NaN.
HWY_INLINE hn::Vec<D> rectified(hn::Vec<D> x) { return hn::IfThenZeroElse(hn::Le(x, hn::Zero(D())), x); }

// For the last panel, if it is not full. Masked stores are slow on some processors.
HWY_NOINLINE void store_part(const float* sums, const Strip& strip, const Block& block, std::int64_t first) {
  const D d;
  const Epilogue& epilogue = block.epilogue;
  for (std::int64_t i = 0; i < strip.pixels; ++i) {
    for (std::int64_t filter = first; filter < block.pitch; filter += lanes) {
      const std::int64_t count = block.pitch - filter;
      const std::int64_t place = strip.outputs[i] + filter;
      auto sum = hn::Load(d, sums + i * panel_filters + filter - first);
      if (epilogue.bias != nullptr) sum = hn::Add(sum, hn::LoadN(d, epilogue.bias + filter, count));
      if (epilogue.addend != nullptr) sum = hn::Add(sum, hn::LoadN(d, epilogue.addend + place, count));
      hn::StoreN(epilogue.rectifies ? rectified(sum) : sum, d, block.result + place, count);
    }
  }
}

template <std::int64_t pixels>
HWY_INLINE void store_patch(std::array<hn::Vec<D>, pixels * vectors>& sums, const Strip& strip, const Block& block,
                            std::int64_t first) {
  const D d;
  const auto place = [&](std::int64_t i) HWY_ATTR { return strip.outputs[i / vectors] + i % vectors * lanes; };
  if (const float* bias = block.epilogue.bias) {
    HWY_UNROLL(24)
    for (std::int64_t i = 0; i < pixels * vectors; ++i)
      sums[i] = hn::Add(sums[i], hn::LoadU(d, bias + first + i % vectors * lanes));
  }
  if (const float* addend = block.epilogue.addend) {
    HWY_UNROLL(24)
    for (std::int64_t i = 0; i < pixels * vectors; ++i)
      sums[i] = hn::Add(sums[i], hn::LoadU(d, addend + first + place(i)));
  }
  if (block.epilogue.rectifies) {
    HWY_UNROLL(24)
    for (std::int64_t i = 0; i < pixels * vectors; ++i) sums[i] = rectified(sums[i]);
  }
  HWY_UNROLL(6)
  for (std::int64_t i = 0; i < pixels; ++i) {
    float* const result = block.result + first + strip.outputs[i];
    HWY_UNROLL(4)
    for (std::int64_t j = 0; j < vectors; ++j) hn::StoreU(sums[i * vectors + j], d, result + j * lanes);
  }
}

template <std::int64_t pixels>
HWY_INLINE void prefetch_patch(const float* results, const Strip& strip) {
  HWY_UNROLL(24)
  for (std::int64_t i = 0; i < pixels * vectors; i += std::min(line / lanes, vectors))
    hwy::Prefetch(results + strip.outputs[i / vectors] + i % vectors * lanes);
}

// Meanwhile it fetches what `next` will read and write.
template <std::int64_t pixels>
HWY_NOINLINE void sum_strip(const Strip& strip, const Strip& next, const Runs& runs, const Block& block,
                            Lookahead& lookahead) {
  constexpr std::int64_t count = pixels * vectors;
  const D d;
  const std::array<const float*, most_pixels> inputs = strip.inputs;
  const float* ahead = lookahead.weights;
  const std::int64_t pace = lookahead.pace;
  const float* panel = block.weights;
  const float* const fetched = block.epilogue.addend != nullptr ? block.epilogue.addend : block.result;
  std::int64_t turn = 0;
  for (std::int64_t first = block.first_filter; first < block.end_filter;
       first += panel_filters, panel += block.panel_floats) {
    prefetch_patch<pixels>(fetched + first, next);
    const float* const next_pixel = turn < next.pixels ? next.inputs[turn++] : inputs[0];
    std::array<hn::Vec<D>, count> sums;
    HWY_ALIGN std::array<float, count * lanes> earlier;
    const Run* run = runs.data();
    for (bool has_earlier = false;; has_earlier = true) {
      HWY_UNROLL(24)
      for (std::int64_t i = 0; i < count; ++i) sums[i] = hn::Zero(d);
      do {
        const float* weights = panel + run->weights;
        std::int64_t k = run->begin;
        for (const std::int64_t last = run->end - 4; k <= last; k += 4, weights += 4 * panel_filters, ahead += pace) {
          hwy::Prefetch(ahead);
          hwy::Prefetch(next_pixel + k);
          HWY_UNROLL(4)
          for (std::int64_t step = 0; step < 4; ++step)
            add_step<pixels>(sums, inputs, k + step, weights + step * panel_filters);
        }
        for (; k < run->end; ++k, weights += panel_filters) add_step<pixels>(sums, inputs, k, weights);
      } while (!run++->ends_stint);
      if (has_earlier) {
        HWY_UNROLL(24)
        for (std::int64_t i = 0; i < count; ++i) sums[i] = hn::Add(sums[i], hn::Load(d, earlier.data() + i * lanes));
      }
      const bool is_done = run == runs.data() + runs.size();
      if (is_done && first + panel_filters <= block.pitch) {
        store_patch<pixels>(sums, strip, block, first);
        break;
      }
      HWY_UNROLL(24)
      for (std::int64_t i = 0; i < count; ++i) hn::Store(sums[i], d, earlier.data() + i * lanes);
      if (is_done) {
        store_part(earlier.data(), strip, block, first);
        break;
      }
    }
  }
  lookahead.weights = ahead;
}

// Outputs along one axis whose windows have the same taps inside the image.
struct Segment {
  std::int64_t begin, end;
  std::int64_t first_tap, taps;
};

std::vector<Segment> segments_of(const WeightedSums& op, std::size_t axis) {
  const kernel::Window& window = op.window;
  std::vector<Segment> segments;
  for (std::int64_t place = 0; place < op.output[axis];) {
    const std::int64_t start = place * window.stride[axis] - window.pad_before[axis];
    const auto taps_before = [&](std::int64_t position) {
      return std::min(ceil_div(std::max<std::int64_t>(position - start, 0), window.dilation[axis]), window.size[axis]);
    };
    const std::int64_t taps = taps_before(op.input[axis]) - taps_before(0);
    const std::int64_t first_tap = taps == 0 ? 0 : taps_before(0);
    const std::int64_t whole =
        taps == window.size[axis] ? (op.input[axis] - start - window.span(axis)) / window.stride[axis] : 0;
    if (segments.empty() || segments.back().first_tap != first_tap || segments.back().taps != taps)
      segments.push_back({place, place, first_tap, taps});
    segments.back().end = place = std::min(place + 1 + whole, op.output[axis]);
  }
  return segments;
}

class WeightedSumsKernel final : public HeavyKernel {
 public:
  WeightedSumsKernel(const WeightedSums& op, int threads)
      : op_(op),
        taps_(op.window.size[0] * op.window.size[1]),
        panel_floats_(taps_ * op.channels * panel_filters),
        panels_(ceil_div(op.filters, panel_filters)),
        lines_(op.images * op.output[0]),
        threads_(threads_for(lines_ * op.output[1] * panels_ * panel_floats_ / 8, threads)),
        rows_(segments_of(op, 0)),
        columns_(segments_of(op, 1)) {
    // Threads share out whichever there is more of, so that each reads only its part of that. Several items for each
    // let a fast thread relieve a slow one, and shorten the wait for the first weights.
    const std::int64_t pixels = lines_ * op.output[1];
    const bool by_filters = op.filters * taps_ > pixels || lines_ < threads_;
    const std::int64_t items = items_per_thread * threads_;
    blocks_ = ceil_div(panels_, std::max<std::int64_t>(block_floats / panel_floats_, 1));
    if (by_filters) {
      const std::int64_t affordable =
          pixels * op.channels <= 2 * block_floats ? panels_ * panel_floats_ / least_block_floats : 0;
      blocks_ = std::min(round_up(std::max(blocks_, std::min(items, affordable)), threads_), panels_);
    }
    fewest_bands_ = std::min(by_filters ? threads_ / std::gcd<std::int64_t>(blocks_, threads_) : threads_, lines_);
    const std::int64_t for_cache = ceil_div(pixels * (op.channels + (blocks_ == 1 ? op.filters : 0)), band_floats);
    const std::int64_t for_balance = by_filters ? 0 : std::min(ceil_div(items, blocks_), pixels / least_band_pixels);
    bands_ = std::min(round_up(std::max(for_cache, for_balance), fewest_bands_), lines_);
    if (bands_ < op.images) image_unit_ = op.output[0];
  }

  [[nodiscard]] std::int64_t workspace_bytes() const override {
    return threads_ * scratch_floats() * std::int64_t{sizeof(float)};
  }
  [[nodiscard]] std::int64_t epilogue_columns() const override { return op_.filters; }

  // Whether or not the weights are kept packed, each sum has the same order.
  void run(const HeavyArgs& args) const override {
    const auto* weights = reinterpret_cast<const float*>(args.inputs[1]);
    const packed_weights::Form form = kept_form(args);
    const auto* packed = static_cast<const float*>(form.get());
    share_out(bands_ * blocks_, [&](std::int64_t item, std::int64_t thread, std::int64_t& held_block) {
      // Without a form, a thread stays with a block that it has packed for as long as it can.
      const std::int64_t turns = packed != nullptr ? 1 : ceil_div(bands_, fewest_bands_);
      const std::int64_t first_band = item / (turns * blocks_) * turns;
      const std::int64_t bands_here = std::min(turns, bands_ - first_band);
      const std::int64_t block = (item - first_band * blocks_) / bands_here;
      const std::int64_t band = first_band + (item - first_band * blocks_) % bands_here;
      if (packed != nullptr) {
        const std::int64_t next = (block + 1) % blocks_;
        sum_block(args, band, block, packed + first_panel(block) * panel_floats_,
                  packed + first_panel(next) * panel_floats_);
        return;
      }
      float* scratch = reinterpret_cast<float*>(args.workspace) + thread * scratch_floats();
      if (std::exchange(held_block, block) != block) pack(weights, first_panel(block), first_panel(block + 1), scratch);
      sum_block(args, band, block, scratch, scratch);
    });
  }

 private:
  [[nodiscard]] std::int64_t scratch_floats() const {
    return round_up(ceil_div(panels_, blocks_) * panel_floats_, 1024);
  }
  [[nodiscard]] std::int64_t first_panel(std::int64_t block) const { return panels_ * block / blocks_; }
  [[nodiscard]] std::int64_t first_line(std::int64_t band) const {
    return lines_ / image_unit_ * band / bands_ * image_unit_;
  }

  // Each thread has a range of the items, and then helps with the others'.
  template <class Work>
  void share_out(std::int64_t items, const Work& work) const {
    struct alignas(64) Cursor {
      std::atomic<std::int64_t> taken = 0;
    };
    const std::int64_t threads = std::min<std::int64_t>(threads_, items);
    std::vector<Cursor> cursors(threads);
    parallel_for(threads, threads_, [&](std::int64_t thread, std::int64_t) {
      std::int64_t held_block = -1;
      for (std::int64_t turn = 0; turn < threads; ++turn) {
        const std::int64_t owner = (thread + turn) % threads;
        const auto next = [&] {
          return items * owner / threads + cursors[owner].taken.fetch_add(1, std::memory_order_relaxed);
        };
        for (std::int64_t item = next(); item < items * (owner + 1) / threads; item = next())
          work(item, thread, held_block);
      }
    });
  }

  [[nodiscard]] packed_weights::Form kept_form(const HeavyArgs& args) const {
    if (args.weights == nullptr) return {};
    const Shape key{args.inputs[1] - static_cast<const std::byte*>(args.weights->handle),
                    op_.filters,
                    op_.channels,
                    taps_,
                    op_.weight_pitch.row,
                    op_.weight_pitch.column};
    return packed_weights::find(*args.weights, key, panels_ * panel_floats_ * std::int64_t{sizeof(float)},
                                [&](void* memory) {
                                  parallel_for(panels_, threads_, [&](std::int64_t begin, std::int64_t end) {
                                    pack(reinterpret_cast<const float*>(args.inputs[1]), begin, end,
                                         static_cast<float*>(memory) + begin * panel_floats_);
                                  });
                                });
  }

  // A panel is [taps, channels, filters].
  void pack(const float* weights, std::int64_t first, std::int64_t end, float* panel) const {
    const Pitch pitch = op_.weight_pitch;
    for (std::int64_t filter = first * panel_filters; filter < end * panel_filters; filter += panel_filters) {
      const std::int64_t filters = std::min(panel_filters, op_.filters - filter);
      // Lanes past the edge are computed too, and leftover subnormals in them would be slow.
      if (filters < panel_filters) std::fill_n(panel, panel_floats_, 0.0F);
      for (std::int64_t tap = 0; tap < taps_; ++tap, panel += op_.channels * panel_filters) {
        copy_function(sizeof(float))(
            {panel, {panel_filters, 1}, weights + filter * pitch.column + tap, pitch, op_.channels, filters});
      }
    }
  }

  // Goes through the pixels of a range of lines that lie in one segment of each axis.
  class Pixels {
   public:
    Pixels(const WeightedSums& op, const float* input, const Segment& rows, const Segment& columns, std::int64_t begin,
           std::int64_t end)
        : op_(op), input_(input), rows_(rows), columns_(columns), x_(columns.begin) {
      const std::int64_t height = rows.end - rows.begin;
      const auto lines_before = [&](std::int64_t bound) {
        return bound / op.output[0] * height + std::clamp<std::int64_t>(bound % op.output[0] - rows.begin, 0, height);
      };
      left_ = (lines_before(end) - lines_before(begin)) * (columns.end - columns.begin);
      strips_ = ceil_div(left_, most_pixels);
      image_ = lines_before(begin) / height;
      y_ = rows.begin + lines_before(begin) % height;
    }

    // The strips are about equal, since a short one has too few sums to keep the vector unit busy.
    void next(Strip& strip) {
      const kernel::Window& window = op_.window;
      strip.pixels = strips_ == 0 ? 0 : left_ > (most_pixels - 1) * strips_ ? most_pixels : ceil_div(left_, strips_);
      left_ -= strip.pixels;
      strips_ -= std::min<std::int64_t>(strips_, 1);
      for (std::int64_t i = 0; i < strip.pixels; ++i) {
        const std::int64_t y = y_ * window.stride[0] - window.pad_before[0] + rows_.first_tap * window.dilation[0];
        const std::int64_t x = x_ * window.stride[1] - window.pad_before[1] + columns_.first_tap * window.dilation[1];
        const bool sees_image = rows_.taps * columns_.taps > 0;
        strip.inputs[i] =
            input_ + (sees_image ? ((image_ * op_.input[0] + y) * op_.input[1] + x) * op_.pixel_pitch : 0);
        strip.outputs[i] = ((image_ * op_.output[0] + y_) * op_.output[1] + x_) * op_.filters;
        if (++x_ < columns_.end) continue;
        x_ = columns_.begin;
        if (++y_ < rows_.end) continue;
        y_ = rows_.begin;
        ++image_;
      }
    }

   private:
    const WeightedSums& op_;
    const float* input_;
    Segment rows_, columns_;
    std::int64_t left_, strips_, image_, y_, x_;
  };

  // They are counted from the first tap that lies in the image. There is always one, if only an empty one.
  void list_runs(const Segment& rows, const Segment& columns, Runs& runs) const {
    const kernel::Window& window = op_.window;
    const std::int64_t joined = window.dilation[1] == 1 ? columns.taps : 1;
    const std::int64_t length = joined * op_.channels;
    const std::int64_t stint = taps_ == 1 ? linear_stint : window_stint;
    std::int64_t terms = 0;
    runs.clear();
    for (std::int64_t y = 0; y < rows.taps; ++y) {
      for (std::int64_t x = 0; x < columns.taps; x += joined) {
        const std::int64_t start = (y * window.dilation[0] * op_.input[1] + x * window.dilation[1]) * op_.pixel_pitch;
        const std::int64_t tap = (rows.first_tap + y) * window.size[1] + columns.first_tap + x;
        for (std::int64_t done = 0; done < length; done += stint) {
          const std::int64_t end = std::min(done + stint, length);
          terms += end - done;
          runs.push_back({start + done, start + end, (tap * op_.channels + done) * panel_filters, terms >= stint});
          if (terms >= stint) terms = 0;
        }
      }
    }
    if (runs.empty()) runs.emplace_back();
    runs.back().ends_stint = true;
  }

  // `upcoming` is the block that this thread is likely to need next.
  void sum_block(const HeavyArgs& args, std::int64_t band, std::int64_t block, const float* weights,
                 const float* upcoming) const {
    static constexpr std::array by_pixels{sum_strip<1>, sum_strip<2>, sum_strip<3>,
                                          sum_strip<4>, sum_strip<5>, sum_strip<6>};
    const Block panels{.weights = weights,
                       .panel_floats = panel_floats_,
                       .first_filter = first_panel(block) * panel_filters,
                       .end_filter = first_panel(block + 1) * panel_filters,
                       .result = reinterpret_cast<float*>(args.results[0]),
                       .epilogue = args.epilogue,
                       .pitch = op_.filters};
    const std::int64_t begin = first_line(band);
    const std::int64_t end = first_line(band + 1);
    const std::int64_t strips = ceil_div((end - begin) * op_.output[1], most_pixels);
    const std::int64_t floats = (first_panel(block + 1) - first_panel(block)) * panel_floats_;
    Lookahead lookahead{upcoming, upcoming == weights ? 0 : std::min(ceil_div(4 * panel_filters, strips), line)};
    std::array<Strip, 2> pair;
    thread_local Runs runs;
    for (const Segment& rows : rows_) {
      for (const Segment& columns : columns_) {
        Pixels pixels(op_, reinterpret_cast<const float*>(args.inputs[0]), rows, columns, begin, end);
        Strip* strip = pair.data();
        Strip* next = strip + 1;
        pixels.next(*strip);
        if (strip->pixels > 0) list_runs(rows, columns, runs);
        for (; strip->pixels > 0; std::swap(strip, next)) {
          pixels.next(*next);
          if (lookahead.weights - upcoming >= floats) lookahead = {upcoming, 0};
          by_pixels[strip->pixels - 1](*strip, *next, runs, panels, lookahead);
        }
      }
    }
  }

  WeightedSums op_;
  std::int64_t taps_, panel_floats_, panels_;
  std::int64_t lines_;  // Of output pixels, through all images.
  int threads_;
  std::vector<Segment> rows_, columns_;
  std::int64_t blocks_ = 1, bands_ = 1, fewest_bands_ = 1;
  std::int64_t image_unit_ = 1;  // The lines of an image, if bands are made of whole ones.
};

std::unique_ptr<HeavyKernel> make_sums(const WeightedSums& op, int threads) {
  const bool fills_panels = 4 * op.filters >= 3 * round_up(op.filters, panel_filters);
  if (!fills_panels || op.window.size[0] * op.window.size[1] * op.channels > most_depth) return nullptr;
  return std::make_unique<WeightedSumsKernel>(op, threads);
}

}  // namespace
}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {

HWY_EXPORT(make_sums);

std::unique_ptr<HeavyKernel> make_weighted_sums(const WeightedSums& op, int threads) {
  return HWY_DYNAMIC_DISPATCH(make_sums)(op, threads);
}

}  // namespace frit::cpu
#endif
