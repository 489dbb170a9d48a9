#include <algorithm>
#include <limits>

#include "backends/cpu/heavy.hpp"
#include "backends/cpu/targets.hpp"
#include "backends/cpu/threads.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/nn/max_pool.cpp"
#include <hwy/foreach_target.h>
// Highway itself has to come after foreach_target.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using kernel::MaxPool;

// An image is a stack of planes whose pixels hold `depth` channels: all of them if channels are last, otherwise one.
// Vectors run over the channels, or else along a row.
template <class T>
class Pooling {
 public:
  Pooling(const MaxPool& op, std::int64_t depth) : op_(op), window_(op.window), depth_(depth), width_(op.input[3]) {}

  void forward(const T* plane, T* maxima, std::int32_t* positions, std::int64_t first_row, std::int64_t end_row) const {
    const std::int64_t columns = op_.output[3];
    for (std::int64_t y = first_row; y < end_row; ++y) {
      const Taps rows = taps(0, y);
      for (std::int64_t x = 0; x < columns;) {
        const Taps across = taps(1, x);
        const std::int64_t at = (y * columns + x) * depth_;
        std::int32_t* where = positions == nullptr ? nullptr : positions + at;
        if (depth_ > 1) {
          std::int64_t c = 0;
          for (; where == nullptr && c + group * lanes <= depth_; c += group * lanes)
            pick_values(plane + c, rows, across, maxima + at + c);
          for (; c < depth_; c += lanes) {
            pick<1, 0>(plane + c, rows, across, std::min(lanes, depth_ - c), maxima + at + c,
                       where == nullptr ? nullptr : where + c);
          }
          ++x;
          continue;
        }
        // Neighbours share a vector as long as none of their windows touches the padding.
        const std::int64_t room =
            across.count == window_.size[1] ? (width_ - across.first - window_.span(1)) / window_.stride[1] + 1 : 1;
        const std::int64_t count = std::min({lanes, columns - x, room});
        if (window_.stride[1] == 1 || count == 1) {
          pick<1, 1>(plane, rows, across, count, maxima + at, where);
        } else if (window_.stride[1] == 2) {
          pick<2, 1>(plane, rows, across, count, maxima + at, where);
        } else {
          pick<0, 1>(plane, rows, across, count, maxima + at, where);
        }
        x += count;
      }
    }
  }

  void backward(const T* gradient, const std::int32_t* positions, T* plane) const {
    std::fill_n(plane, op_.input[2] * width_ * depth_, T{0});
    for (std::int64_t y = 0; y < op_.output[2]; ++y) {
      const Taps rows = taps(0, y);
      for (std::int64_t x = 0; x < op_.output[3]; ++x, gradient += depth_, positions += depth_) {
        if (depth_ == 1) {
          if (*positions >= 0) plane[*positions] += *gradient;
          continue;
        }
        for_each_tap(rows, taps(1, x), [&](std::int64_t position) HWY_ATTR {
          T* pixel = plane + position * depth_;
          for (std::int64_t c = 0; c < depth_; c += lanes) {
            const std::int64_t count = depth_ - c;
            const auto chosen = hn::Eq(load_positions(positions + c, count), hn::Set(di, position));
            const auto share = hn::IfThenElseZero(hn::RebindMask(d, chosen), hn::LoadN(d, gradient + c, count));
            hn::StoreN(hn::Add(hn::LoadN(d, pixel + c, count), share), d, pixel + c, count);
          }
        });
      }
    }
  }

 private:
  using D = hn::ScalableTag<T>;
  static constexpr D d{};
  static constexpr hn::RebindToSigned<D> di{};
  static constexpr hn::Rebind<std::int32_t, D> d32{};
  static constexpr std::int64_t lanes = hn::MaxLanes(d);
  static constexpr std::int64_t group = 4;

  // The taps of one window along one axis that lie inside the image.
  struct Taps {
    std::int64_t first;
    std::int64_t count;
  };

  [[nodiscard]] HWY_INLINE Taps taps(std::size_t axis, std::int64_t output) const {
    const std::int64_t dilation = window_.dilation[axis];
    Taps result{output * window_.stride[axis] - window_.pad_before[axis], window_.size[axis]};
    for (; result.first < 0; result.first += dilation) --result.count;
    while (result.count > 0 && result.first + (result.count - 1) * dilation >= op_.input[2 + axis]) --result.count;
    return result;
  }

  template <class Visit>
  HWY_INLINE void for_each_tap(Taps rows, Taps across, Visit visit) const {
    for (std::int64_t i = 0; i < rows.count; ++i) {
      const std::int64_t start = (rows.first + i * window_.dilation[0]) * width_ + across.first;
      for (std::int64_t j = 0; j < across.count; ++j) visit(start + j * window_.dilation[1]);
    }
  }

  static HWY_INLINE auto load_positions(const std::int32_t* from, std::int64_t count) {
    if constexpr (sizeof(T) == 4) {
      return hn::LoadN(d32, from, count);
    } else {
      return hn::PromoteTo(di, hn::LoadN(d32, from, count));
    }
  }

  // `step` is the distance between lanes in memory; 0 stands for the window's stride.
  template <int step>
  [[nodiscard]] HWY_INLINE hn::Vec<D> load(const T* from, std::int64_t count) const {
    if constexpr (step == 1) {
      return hn::LoadN(d, from, count);
    } else if constexpr (step == 2) {
      const std::int64_t reach = 2 * count - 1;
      return hn::ConcatEven(d, reach > lanes ? hn::LoadN(d, from + lanes, reach - lanes) : hn::Zero(d),
                            hn::LoadN(d, from, reach));
    } else {
      return hn::GatherIndexN(d, from, hn::Mul(hn::Iota(di, 0), hn::Set(di, window_.stride[1])), count);
    }
  }

  // Like `pick` without positions, for a group of whole vectors of channels.
  HWY_INLINE void pick_values(const T* plane, Taps rows, Taps across, T* maxima) const {
    std::array<hn::Vec<D>, group> best;
    HWY_UNROLL(4)
    for (std::int64_t i = 0; i < group; ++i) best[i] = hn::Set(d, -std::numeric_limits<T>::infinity());
    for_each_tap(rows, across, [&](std::int64_t position) HWY_ATTR {
      HWY_UNROLL(4)
      for (std::int64_t i = 0; i < group; ++i) {
        const auto item = hn::LoadU(d, plane + position * depth_ + i * lanes);
        best[i] = hn::IfThenElse(hn::Or(hn::Gt(item, best[i]), hn::IsNaN(item)), item, best[i]);
      }
    });
    HWY_UNROLL(4)
    for (std::int64_t i = 0; i < group; ++i) hn::StoreU(best[i], d, maxima + i * lanes);
  }

  // The first maximum wins, and the last NaN, as in PyTorch. A window that misses the image has the position -1.
  template <int step, int lanes_along_row>
  HWY_INLINE void pick(const T* plane, Taps rows, Taps across, std::int64_t count, T* maxima,
                       std::int32_t* positions) const {
    auto best = hn::Set(d, -std::numeric_limits<T>::infinity());
    const bool misses = rows.count <= 0 || across.count <= 0;
    auto where = hn::Set(di, rows.first * width_ + across.first);
    for_each_tap(rows, across, [&](std::int64_t position) HWY_ATTR {
      const auto item = load<step>(plane + position * depth_, count);
      const auto wins = hn::Or(hn::Gt(item, best), hn::IsNaN(item));
      best = hn::IfThenElse(wins, item, best);
      where = hn::IfThenElse(hn::RebindMask(di, wins), hn::Set(di, position), where);
    });
    hn::StoreN(best, d, maxima, count);
    if (positions == nullptr) return;
    where =
        misses ? hn::Set(di, -1) : hn::MulAdd(hn::Iota(di, 0), hn::Set(di, lanes_along_row * window_.stride[1]), where);
    if constexpr (sizeof(T) == 4) {
      hn::StoreN(where, d32, positions, count);
    } else {
      hn::StoreN(hn::DemoteTo(d32, where), d32, positions, count);
    }
  }

  const MaxPool& op_;
  const kernel::Window window_;
  const std::int64_t depth_;
  const std::int64_t width_;
};

// The range counts planes for the gradient, whose windows overlap, and otherwise rows of the output.
template <class T>
void pool_planes_of(const MaxPool& op, std::int64_t depth, const HeavyArgs& args, std::int64_t begin,
                    std::int64_t end) {
  const Pooling<T> pooling(op, depth);
  const std::int64_t large = op.input[2] * op.input[3] * depth;
  const std::int64_t small = op.output[2] * op.output[3] * depth;
  const T* source = reinterpret_cast<const T*>(args.inputs[0]);
  T* target = reinterpret_cast<T*>(args.results[0]);
  auto* positions = reinterpret_cast<std::int32_t*>(args.results[1]);
  const std::int64_t rows = op.gradient ? 1 : op.output[2];
  for (std::int64_t plane = begin / rows; plane * rows < end; ++plane) {
    if (op.gradient) {
      pooling.backward(source + plane * small, reinterpret_cast<const std::int32_t*>(args.inputs[1]) + plane * small,
                       target + plane * large);
    } else {
      pooling.forward(source + plane * large, target + plane * small,
                      positions == nullptr ? nullptr : positions + plane * small,
                      std::max<std::int64_t>(begin - plane * rows, 0), std::min(end - plane * rows, rows));
    }
  }
}

void pool_planes(const MaxPool& op, DType dtype, std::int64_t depth, const HeavyArgs& args, std::int64_t begin,
                 std::int64_t end) {
  (dtype == float64 ? pool_planes_of<double> : pool_planes_of<float>)(op, depth, args, begin, end);
}

}  // namespace
}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {

HWY_EXPORT(pool_planes);

namespace {

class MaxPoolKernel final : public HeavyKernel {
 public:
  MaxPoolKernel(const kernel::MaxPool& op, const kernel::AnchorOp& anchor, int threads)
      : op_(op),
        dtype_(anchor.inputs[0].dtype),
        depth_(anchor.strides == dense_strides(anchor.shape) ? 1 : op.input[1]),
        threads_(threads_for(2 * numel(op.input), threads)) {}

  void run(const HeavyArgs& args) const override {
    const std::int64_t planes = op_.input[0] * op_.input[1] / depth_;
    parallel_for(planes * (op_.gradient ? 1 : op_.output[2]), threads_, [&](std::int64_t begin, std::int64_t end) {
      HWY_DYNAMIC_DISPATCH(pool_planes)(op_, dtype_, depth_, args, begin, end);
    });
  }

 private:
  kernel::MaxPool op_;
  DType dtype_;
  std::int64_t depth_;
  int threads_;
};

}  // namespace

std::unique_ptr<HeavyKernel> make_heavy(const kernel::MaxPool& op, const kernel::AnchorOp& anchor, int threads) {
  return std::make_unique<MaxPoolKernel>(op, anchor, threads);
}

}  // namespace frit::cpu
#endif
