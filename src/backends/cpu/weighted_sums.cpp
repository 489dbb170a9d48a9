// Convolutions and linear layers. A patch of pixels and filters is summed in registers from first tap to last, gets its
// epilogue there, and is stored once. Pixels are read where they are, and weights from a packed form. The pixels of a
// patch meet the padding alike, so that is skipped.
#include "backends/cpu/weighted_sums.hpp"

#include <atomic>
#include <numeric>

#include "backends/cpu/targets.hpp"
#include "backends/cpu/threads.hpp"
#include "kernel/packed_forms.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/weighted_sums.cpp"
#include <hwy/foreach_target.h>
// Highway itself has to come after foreach_target.h.
#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include "backends/cpu/vector_math-inl.hpp"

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
constexpr std::int64_t block_floats = (lanes == line ? 384 : 192) << 8;
constexpr std::int64_t band_floats = 1 << 18;
constexpr std::int64_t most_depth = 1 << 13;
// After this many terms a sum is set aside and a new one begun, so that rounding errors grow slowly.
constexpr std::int64_t stint = 384;

// Stretches of neighbouring input elements, and the weights that go with them.
struct Runs {
  std::int64_t rows, per_row, length;
  std::int64_t input_row, input_step;
  std::int64_t weight_row, weight_step;
};

struct Strip {
  std::array<const float*, most_pixels> inputs{};
  std::array<std::int64_t, most_pixels> outputs{};
  std::int64_t pixels = 0;
};

// What is fetched into the cache during a patch, a little after every four steps.
struct Lookahead {
  const float* weights;
  std::int64_t pace;
  const float* pixel;
};

struct Target {
  float* result;
  Epilogue epilogue;
  std::int64_t pitch;
};

template <std::int64_t pixels>
HWY_INLINE void add_step(std::array<hn::Vec<D>, pixels * vectors>& sums, const std::array<const float*, pixels>& inputs,
                         std::int64_t k, const float* weights) {
  HWY_UNROLL(6)
  for (std::int64_t i = 0; i < pixels; ++i) {
    const auto factor = hn::Set(D(), inputs[i][k]);
    HWY_UNROLL(4)
    for (std::int64_t j = 0; j < vectors; ++j)
      sums[i * vectors + j] = hn::MulAdd(factor, hn::Load(D(), weights + j * lanes), sums[i * vectors + j]);
  }
}

// The last panel, which is not full. Masked stores are slow on some processors.
HWY_NOINLINE void store_part(const float* sums, const Strip& strip, const Target& target, std::int64_t first) {
  const D d;
  const Epilogue& epilogue = target.epilogue;
  for (std::int64_t i = 0; i < strip.pixels; ++i) {
    for (std::int64_t filter = first; filter < target.pitch; filter += lanes) {
      const std::int64_t count = target.pitch - filter;
      auto sum = hn::Load(d, sums + i * panel_filters + filter - first);
      if (epilogue.bias != nullptr) sum = hn::Add(sum, hn::LoadN(d, epilogue.bias + filter, count));
      if (epilogue.addend != nullptr) sum = hn::Add(sum, hn::LoadN(d, epilogue.addend + strip.outputs[i] + filter, count));
      hn::StoreN(epilogue.rectifies ? math::maximum(sum, hn::Zero(d)) : sum, d, target.result + strip.outputs[i] + filter, count);
    }
  }
}

template <std::int64_t pixels>
HWY_NOINLINE void sum_patch(const Strip& strip, const Runs& runs, const float* panel, const Target& target,
                            std::int64_t first, Lookahead& lookahead) {
  constexpr std::int64_t count = pixels * vectors;
  const D d;
  const Epilogue& epilogue = target.epilogue;
  const auto place = [&](std::int64_t i) HWY_ATTR { return strip.outputs[i / vectors] + first + i % vectors * lanes; };
  std::array<hn::Vec<D>, count> sums;
  HWY_UNROLL(24)
  for (std::int64_t i = 0; i < count; ++i) {
    sums[i] = hn::Zero(d);
    if (i * lanes % line != 0) continue;
    hwy::Prefetch(target.result + place(i) + pixels * target.pitch);
    if (epilogue.addend != nullptr) hwy::Prefetch(epilogue.addend + place(i) + pixels * target.pitch);
  }
  const float* ahead = lookahead.weights;
  const std::int64_t pace = lookahead.pace;
  const std::int64_t length = runs.length;
  HWY_ALIGN std::array<float, count * lanes> earlier;
  bool has_earlier = false;
  std::int64_t terms = 0;
  const auto add_earlier = [&]() HWY_ATTR {
    HWY_UNROLL(24)
    for (std::int64_t i = 0; i < count; ++i) sums[i] = hn::Add(sums[i], hn::Load(d, earlier.data() + i * lanes));
  };
  for (std::int64_t row = 0; row < runs.rows; ++row) {
    for (std::int64_t run = 0; run < runs.per_row; ++run) {
      const std::int64_t start = row * runs.input_row + run * runs.input_step;
      const float* weights = panel + row * runs.weight_row + run * runs.weight_step;
      const float* next_pixel = lookahead.pixel + start;
      std::array<const float*, pixels> inputs;
      HWY_UNROLL(6)
      for (std::int64_t i = 0; i < pixels; ++i) inputs[i] = strip.inputs[i] + start;
      for (std::int64_t k = 0; k < length;) {
        if (terms >= stint) {
          if (std::exchange(has_earlier, true)) add_earlier();
          HWY_UNROLL(24)
          for (std::int64_t i = 0; i < count; ++i) {
            hn::Store(sums[i], d, earlier.data() + i * lanes);
            sums[i] = hn::Zero(d);
          }
          terms = 0;
        }
        const std::int64_t end = std::min(k + stint, length);
        terms += end - k;
        for (; k + 4 <= end; k += 4, weights += 4 * panel_filters, ahead += pace) {
          hwy::Prefetch(ahead);
          hwy::Prefetch(next_pixel + k);
          HWY_UNROLL(4)
          for (std::int64_t step = 0; step < 4; ++step) add_step<pixels>(sums, inputs, k + step, weights + step * panel_filters);
        }
        for (; k < end; ++k, weights += panel_filters) add_step<pixels>(sums, inputs, k, weights);
      }
    }
  }
  lookahead.weights = ahead;
  if (has_earlier) add_earlier();
  if (first + panel_filters > target.pitch) {
    HWY_UNROLL(24)
    for (std::int64_t i = 0; i < count; ++i) hn::Store(sums[i], d, earlier.data() + i * lanes);
    store_part(earlier.data(), strip, target, first);
    return;
  }
  if (const float* bias = epilogue.bias) {
    HWY_UNROLL(24)
    for (std::int64_t i = 0; i < count; ++i) sums[i] = hn::Add(sums[i], hn::LoadU(d, bias + first + i % vectors * lanes));
  }
  if (const float* addend = epilogue.addend) {
    HWY_UNROLL(24)
    for (std::int64_t i = 0; i < count; ++i) sums[i] = hn::Add(sums[i], hn::LoadU(d, addend + place(i)));
  }
  if (epilogue.rectifies) {
    HWY_UNROLL(24)
    for (std::int64_t i = 0; i < count; ++i) sums[i] = math::maximum(sums[i], hn::Zero(d));
  }
  float* const result = target.result;
  HWY_UNROLL(24)
  for (std::int64_t i = 0; i < count; ++i) hn::StoreU(sums[i], d, result + place(i));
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
    const std::int64_t whole = taps == window.size[axis] ? (op.input[axis] - start - window.span(axis)) / window.stride[axis] : 0;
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
    // Threads share out whichever there is more of, so that each reads only its part of that.
    const std::int64_t pixels = lines_ * op.output[1];
    const bool by_filters = op.filters * taps_ > pixels || lines_ < threads_;
    blocks_ = ceil_div(panels_, std::max<std::int64_t>(block_floats / panel_floats_, 1));
    if (by_filters) blocks_ = std::min(round_up(blocks_, threads_), panels_);
    fewest_bands_ = std::min(by_filters ? threads_ / std::gcd<std::int64_t>(blocks_, threads_) : threads_, lines_);
    const std::int64_t wanted = ceil_div(pixels * (op.channels + (blocks_ == 1 ? op.filters : 0)), band_floats);
    bands_ = std::min(round_up(wanted, fewest_bands_), lines_);
    if (bands_ < op.images) image_unit_ = op.output[0];
  }

  [[nodiscard]] std::int64_t workspace_bytes() const override { return threads_ * scratch_floats() * std::int64_t{sizeof(float)}; }
  [[nodiscard]] std::int64_t epilogue_columns() const override { return op_.filters; }

  // Whether or not the weights are kept packed, each sum has the same order.
  void run(const HeavyArgs& args) const override {
    const auto* weights = reinterpret_cast<const float*>(args.inputs[1]);
    const kernel::packed_forms::Form form = kept_form(args);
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
        sum_block(args, band, block, packed + first_panel(block) * panel_floats_, packed + first_panel(next) * panel_floats_);
        return;
      }
      float* scratch = reinterpret_cast<float*>(args.workspace) + thread * scratch_floats();
      if (std::exchange(held_block, block) != block) pack(weights, first_panel(block), first_panel(block + 1), scratch);
      sum_block(args, band, block, scratch, scratch);
    });
  }

 private:
  [[nodiscard]] std::int64_t scratch_floats() const { return round_up(ceil_div(panels_, blocks_) * panel_floats_, 1024); }
  [[nodiscard]] std::int64_t first_panel(std::int64_t block) const { return panels_ * block / blocks_; }
  [[nodiscard]] std::int64_t first_line(std::int64_t band) const { return lines_ / image_unit_ * band / bands_ * image_unit_; }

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
        const auto next = [&] { return items * owner / threads + cursors[owner].taken.fetch_add(1, std::memory_order_relaxed); };
        for (std::int64_t item = next(); item < items * (owner + 1) / threads; item = next()) work(item, thread, held_block);
      }
    });
  }

  [[nodiscard]] kernel::packed_forms::Form kept_form(const HeavyArgs& args) const {
    if (args.weights == nullptr) return {};
    const Shape key{args.inputs[1] - static_cast<const std::byte*>(args.weights->handle), op_.filters, op_.channels, taps_,
                    op_.weight_pitch.row, op_.weight_pitch.column};
    return kernel::packed_forms::find(*args.weights, key, panels_ * panel_floats_ * std::int64_t{sizeof(float)}, [&](void* memory) {
      parallel_for(panels_, threads_, [&](std::int64_t begin, std::int64_t end) {
        pack(reinterpret_cast<const float*>(args.inputs[1]), begin, end, static_cast<float*>(memory) + begin * panel_floats_);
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
        copy_function(sizeof(float))({panel, {panel_filters, 1}, weights + filter * pitch.column + tap, pitch, op_.channels, filters});
      }
    }
  }

  // Goes through the pixels of a range of lines that lie in one segment of each axis.
  class Pixels {
   public:
    Pixels(const WeightedSums& op, const float* input, const Segment& rows, const Segment& columns, std::int64_t begin, std::int64_t end)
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
        strip.inputs[i] = input_ + (sees_image ? ((image_ * op_.input[0] + y) * op_.input[1] + x) * op_.pixel_pitch : 0);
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

  [[nodiscard]] Runs runs_of(const Segment& rows, const Segment& columns) const {
    const kernel::Window& window = op_.window;
    const bool touch = window.dilation[1] == 1;
    return {.rows = rows.taps,
            .per_row = touch ? 1 : columns.taps,
            .length = op_.channels * (touch ? columns.taps : 1),
            .input_row = window.dilation[0] * op_.input[1] * op_.pixel_pitch,
            .input_step = window.dilation[1] * op_.pixel_pitch,
            .weight_row = window.size[1] * op_.channels * panel_filters,
            .weight_step = op_.channels * panel_filters};
  }

  // `upcoming` is the block that this thread is likely to need next.
  void sum_block(const HeavyArgs& args, std::int64_t band, std::int64_t block, const float* weights, const float* upcoming) const {
    static constexpr std::array patches{sum_patch<1>, sum_patch<2>, sum_patch<3>, sum_patch<4>, sum_patch<5>, sum_patch<6>};
    const Target target{reinterpret_cast<float*>(args.results[0]), args.epilogue, op_.filters};
    const std::int64_t begin = first_line(band);
    const std::int64_t end = first_line(band + 1);
    const std::int64_t first = first_panel(block);
    const std::int64_t panels = first_panel(block + 1) - first;
    const std::int64_t strips = ceil_div((end - begin) * op_.output[1], most_pixels);
    Lookahead lookahead{upcoming, upcoming == weights ? 0 : std::min(ceil_div(4 * panel_filters, strips), line)};
    std::array<Strip, 2> pair;
    for (const Segment& rows : rows_) {
      for (const Segment& columns : columns_) {
        const Runs runs = runs_of(rows, columns);
        const float* start = weights + rows.first_tap * runs.weight_row + columns.first_tap * runs.weight_step;
        Pixels pixels(op_, reinterpret_cast<const float*>(args.inputs[0]), rows, columns, begin, end);
        Strip* strip = pair.data();
        Strip* next = strip + 1;
        for (pixels.next(*strip); strip->pixels > 0; std::swap(strip, next)) {
          pixels.next(*next);
          for (std::int64_t i = 0; i < panels; ++i) {
            if (lookahead.weights >= upcoming + panels * panel_floats_) lookahead = {upcoming, 0};
            lookahead.pixel = i < next->pixels ? next->inputs[i] : strip->inputs[0];
            patches[strip->pixels - 1](*strip, runs, start + i * panel_floats_, target, (first + i) * panel_filters, lookahead);
          }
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
