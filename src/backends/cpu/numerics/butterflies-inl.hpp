// Stockham's transform of as many lines at once as a vector has lanes. Highway includes this once for each target.
#if defined(FRIT_BUTTERFLIES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FRIT_BUTTERFLIES_INL
#undef FRIT_BUTTERFLIES_INL
#else
#define FRIT_BUTTERFLIES_INL
#endif

#include <hwy/highway.h>

#include <array>
#include <utility>

#include "backends/cpu/numerics/roots_of_unity.hpp"
#include "kernel/routines/fourier.hpp"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// A complex number in each lane.
template <class T>
struct Lanes {
  using D = hn::ScalableTag<T>;
  static constexpr std::int64_t count = hn::MaxLanes(D());

  hn::Vec<D> re, im;

  static HWY_INLINE Lanes all(std::complex<T> value) {
    return {hn::Set(D(), value.real()), hn::Set(D(), value.imag())};
  }
  static HWY_INLINE Lanes load(const T* pairs) {
    Lanes loaded;
    hn::LoadInterleaved2(D(), pairs, loaded.re, loaded.im);
    return loaded;
  }
  HWY_INLINE void store(T* pairs) const { hn::StoreInterleaved2(re, im, D(), pairs); }

  HWY_INLINE Lanes operator+(const Lanes& b) const { return {hn::Add(re, b.re), hn::Add(im, b.im)}; }
  HWY_INLINE Lanes operator-(const Lanes& b) const { return {hn::Sub(re, b.re), hn::Sub(im, b.im)}; }
  HWY_INLINE Lanes operator*(const Lanes& b) const {
    return {hn::NegMulAdd(im, b.im, hn::Mul(re, b.re)), hn::MulAdd(im, b.re, hn::Mul(re, b.im))};
  }
  [[nodiscard]] HWY_INLINE Lanes scaled(T factor) const {
    return {hn::Mul(re, hn::Set(D(), factor)), hn::Mul(im, hn::Set(D(), factor))};
  }
  [[nodiscard]] HWY_INLINE Lanes conjugate() const { return {re, hn::Neg(im)}; }
  [[nodiscard]] HWY_INLINE Lanes times_minus_i() const { return {im, hn::Neg(re)}; }
  [[nodiscard]] HWY_INLINE Lanes reversed() const { return {hn::Reverse(D(), re), hn::Reverse(D(), im)}; }
};

// Transforms `x` in place. `roots` has the radix's own roots of unity.
template <class T, std::size_t radix>
HWY_INLINE void butterfly(std::array<Lanes<T>, radix>& x, const std::complex<T>* roots) {
  constexpr std::size_t half = radix / 2;
  if constexpr (radix % 2 == 1) {
    // Terms k and radix - k share their cosines' sum and their sines' sum.
    std::array<Lanes<T>, half + 1> sums;
    std::array<Lanes<T>, half + 1> differences;
    sums[0] = x[0];
    HWY_UNROLL(3)
    for (std::size_t j = 1; j <= half; ++j) {
      sums[j] = x[j] + x[radix - j];
      differences[j] = (x[radix - j] - x[j]).times_minus_i();
      x[0] = x[0] + sums[j];
    }
    HWY_UNROLL(3)
    for (std::size_t k = 1; k <= half; ++k) {
      Lanes<T> even = sums[0] + sums[1].scaled(roots[k].real());
      Lanes<T> odd = differences[1].scaled(roots[k].imag());
      HWY_UNROLL(3)
      for (std::size_t j = 2; j <= half; ++j) {
        even = even + sums[j].scaled(roots[j * k % radix].real());
        odd = odd + differences[j].scaled(roots[j * k % radix].imag());
      }
      x[k] = even + odd;
      x[radix - k] = even - odd;
    }
  } else {
    std::array<Lanes<T>, half> even;
    std::array<Lanes<T>, half> odd;
    HWY_UNROLL(4)
    for (std::size_t j = 0; j < half; ++j) {
      even[j] = x[2 * j];
      odd[j] = x[2 * j + 1];
    }
    if constexpr (half > 1) {
      butterfly<T>(even, nullptr);
      butterfly<T>(odd, nullptr);
      odd[half / 2] = odd[half / 2].times_minus_i();
    }
    if constexpr (radix == 8) {
      constexpr auto diagonal = static_cast<T>(std::numbers::sqrt2 / 2);
      odd[1] = (odd[1] + odd[1].times_minus_i()).scaled(diagonal);
      odd[3] = (odd[3].times_minus_i() - odd[3]).scaled(diagonal);
    }
    HWY_UNROLL(4)
    for (std::size_t k = 0; k < half; ++k) {
      x[k] = even[k] + odd[k];
      x[k + half] = even[k] - odd[k];
    }
  }
}

template <class T>
class LaneTransform {
 public:
  explicit LaneTransform(std::int64_t length) {
    std::int64_t done = 1;
    for (const std::int64_t radix : kernel::fourier::butterflies(length, 8)) {
      Stage& stage =
          stages_.emplace_back(Stage{.run = function_for(radix), .rest = length / done / radix, .done = done});
      for (std::int64_t k = 0; k < radix; ++k) stage.roots.emplace_back(root_of_unity(k, radix));
      for (std::int64_t j = 0; j < stage.rest; ++j) {
        for (std::int64_t k = 0; k < radix; ++k) stage.turns.emplace_back(root_of_unity(j * k, length / done));
      }
      done *= radix;
    }
  }

  // Returns the one of the two buffers that holds the result.
  Lanes<T>* operator()(Lanes<T>* data, Lanes<T>* spare) const {
    for (const Stage& stage : stages_) {
      stage.run(stage, data, spare);
      std::swap(data, spare);
    }
    return data;
  }

 private:
  struct Stage {
    void (*run)(const Stage&, const Lanes<T>*, Lanes<T>*);
    std::int64_t rest, done;
    std::vector<std::complex<T>> roots, turns;
  };

  template <std::int64_t radix>
  static void run_stage(const Stage& stage, const Lanes<T>* HWY_RESTRICT from, Lanes<T>* HWY_RESTRICT to) {
    const std::int64_t done = stage.done;
    const std::int64_t apart = stage.rest * done;
    for (std::int64_t j = 0; j < stage.rest; ++j, from += done, to += radix * done) {
      const std::complex<T>* turns = stage.turns.data() + j * radix;
      for (std::int64_t i = 0; i < done; ++i) {
        std::array<Lanes<T>, radix> x;
        HWY_UNROLL(8)
        for (std::int64_t k = 0; k < radix; ++k) x[k] = from[k * apart + i];
        butterfly<T>(x, stage.roots.data());
        to[i] = x[0];
        HWY_UNROLL(8)
        for (std::int64_t k = 1; k < radix; ++k) to[k * done + i] = j == 0 ? x[k] : x[k] * Lanes<T>::all(turns[k]);
      }
    }
  }

  static auto function_for(std::int64_t radix) {
    switch (radix) {
      case 2: return run_stage<2>;
      case 3: return run_stage<3>;
      case 4: return run_stage<4>;
      case 5: return run_stage<5>;
      case 7: return run_stage<7>;
      case 8: return run_stage<8>;
      case 11: return run_stage<11>;
      default: return run_stage<kernel::fourier::largest_prime>;
    }
  }

  std::vector<Stage> stages_;
};

}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
