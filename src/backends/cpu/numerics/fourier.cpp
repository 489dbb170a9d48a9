// Each lane of a vector transforms a line of its own, so no butterfly shuffles. A thread copies a band of lines into a
// buffer that stays in its cache, transforms them there, and copies them out.
#include <algorithm>
#include <cstring>

#include "backends/cpu/routines.hpp"
#include "backends/cpu/targets.hpp"
#include "backends/cpu/threads.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/numerics/fourier.cpp"
#include <hwy/foreach_target.h>
// Highway itself has to come after foreach_target.h.
#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include "backends/cpu/numerics/butterflies-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

using kernel::fourier::Pass;

template <class T>
struct Operands {
  const T* source;
  T* target;
  const T* weights_before;
  const T* weights_after;
};

// exp(-2 pi i power / n) in each lane.
template <class T, class Power>
HWY_INLINE Lanes<T> roots_at(const RootsOfUnity& roots, const Power& power) {
  std::array<std::complex<T>, Lanes<T>::count> each;
  for (std::int64_t lane = 0; lane < Lanes<T>::count; ++lane) each[lane] = std::complex<T>(roots[power(lane)]);
  return Lanes<T>::load(reinterpret_cast<const T*>(each.data()));
}

// Where the lines of one vector lie, on one side of a pass. Lanes past the last line repeat it.
template <class T>
struct Lines {
  static constexpr std::int64_t lanes = Lanes<T>::count;

  std::array<std::int64_t, lanes> rows, starts;  // A line starts at `starts` within the row at `rows`.
  std::int64_t step = 0, row_length = 0;
  bool are_neighbours = true;

  void finish() {
    for (std::int64_t lane = 0; lane < lanes; ++lane)
      are_neighbours = are_neighbours && rows[lane] == rows[0] && starts[lane] == starts[0] + lane;
  }

  // Loads the terms from `first` on. `in_rows` is false for weights, which all rows share.
  void load(const T* data, std::int64_t first, std::span<Lanes<T>> terms, bool in_rows = true) const {
    const std::int64_t count = std::ssize(terms);
    if (are_whole_vectors(first + count)) {
      const T* from = data + 2 * ((in_rows ? rows[0] : 0) + starts[0] + first * step);
      for (std::int64_t k = 0; k < count; ++k) terms[k] = Lanes<T>::load(from + 2 * k * step);
      prefetch(from, first, count);
      return;
    }
    auto* const pairs = reinterpret_cast<T*>(terms.data());
    for (std::int64_t lane = 0; lane < lanes; ++lane) {
      const std::int64_t start = (in_rows ? rows[lane] : 0) + starts[lane] + first * step;
      const std::int64_t present = count_in_row(lane, first, count);
      for (std::int64_t k = 0; k < present; ++k)
        std::memcpy(pairs + 2 * (k * lanes + lane), data + 2 * (start + k * step), 2 * sizeof(T));
      for (std::int64_t k = present; k < count; ++k) std::memset(pairs + 2 * (k * lanes + lane), 0, 2 * sizeof(T));
    }
    for (std::int64_t k = 0; k < count; ++k) terms[k] = Lanes<T>::load(pairs + 2 * k * lanes);
  }

  // It spoils the terms.
  void store(T* data, std::int64_t first, std::span<Lanes<T>> terms) const {
    const std::int64_t count = std::ssize(terms);
    if (are_whole_vectors(first + count)) {
      T* to = data + 2 * (rows[0] + starts[0] + first * step);
      for (std::int64_t k = 0; k < count; ++k) terms[k].store(to + 2 * k * step);
      prefetch(to, first, count);
      return;
    }
    auto* const pairs = reinterpret_cast<T*>(terms.data());
    for (std::int64_t k = 0; k < count; ++k) Lanes<T>(terms[k]).store(pairs + 2 * k * lanes);
    for (std::int64_t lane = 0; lane < lanes; ++lane) {
      const std::int64_t start = rows[lane] + starts[lane] + first * step;
      for (std::int64_t k = 0, present = count_in_row(lane, first, count); k < present; ++k)
        std::memcpy(data + 2 * (start + k * step), pairs + 2 * (k * lanes + lane), 2 * sizeof(T));
    }
  }

 private:
  [[nodiscard]] bool are_whole_vectors(std::int64_t end) const {
    return are_neighbours && starts.back() + (end - 1) * step < row_length;
  }

  [[nodiscard]] std::int64_t count_in_row(std::int64_t lane, std::int64_t first, std::int64_t count) const {
    const std::int64_t room = row_length - starts[lane] - first * step;
    return room > (count - 1) * step ? count : ceil_div(std::max<std::int64_t>(room, 0), step);
  }

  // The hardware sees no pattern in a column's long steps.
  HWY_INLINE void prefetch(const T* at, std::int64_t first, std::int64_t count) const {
    if (!are_whole_vectors(first + 2 * count)) return;
    for (std::int64_t k = count; k < 2 * count; ++k) {
      for (std::int64_t i = 0; i < 2 * lanes; i += 64 / sizeof(T)) hwy::Prefetch(at + 2 * k * step + i);
    }
  }
};

template <class T>
class TransformPass {
 public:
  static constexpr std::int64_t lanes = Lanes<T>::count;
  // Columns are read and written several vectors wide, so that whole cache lines move, and in pairs.
  static constexpr std::int64_t band = std::max<std::int64_t>(256 / sizeof(Lanes<T>), 1);
  static constexpr std::int64_t column_tile = 4;
  static constexpr std::int64_t row_tile = 64;

  explicit TransformPass(const Pass& pass)
      : pass_(pass), transform_(pass.radix), roots_(pass.rest > 1 ? pass.radix * pass.rest : 1) {}

  [[nodiscard]] std::int64_t bands() const { return ceil_div(pass_.lines(), band * lanes); }
  [[nodiscard]] std::int64_t buffer_length() const { return (band + 1) * pitch(); }

  void run(const Operands<T>& operands, std::int64_t number, Lanes<T>* buffer) const {
    const std::int64_t first = number * band * lanes;
    const std::int64_t vectors = std::min(band, ceil_div(pass_.lines() - first, lanes));
    std::array<Vector, band> all;
    for (std::int64_t v = 0; v < vectors; ++v) place(all[v], first + v * lanes, buffer + v * pitch());
    const std::span used(all.data(), vectors);
    read(operands, used);
    Lanes<T>* spare = buffer + band * pitch();
    for (Vector& vector : used) {
      if (transform_(vector.data, spare) == spare) std::swap(vector.data, spare);
      if (pass_.rest > 1) turn(vector);
    }
    write(operands, used);
  }

 private:
  struct Vector {
    Lines<T> source, target;
    std::array<std::int64_t, lanes> rest;
    Lanes<T>* data;
  };

  // Odd, so that the vectors of a band fall into different sets of the cache.
  [[nodiscard]] std::int64_t pitch() const { return (pass_.radix + 4) | 1; }

  void place(Vector& vector, std::int64_t first, Lanes<T>* data) const {
    const std::int64_t across = pass_.rest * pass_.stride;
    vector.data = data;
    vector.source.step = across;
    vector.source.row_length = pass_.source_row();
    vector.target.step = pass_.stride;
    vector.target.row_length = pass_.target_row();
    std::int64_t outer = first / across;
    std::int64_t rest = first % across / pass_.stride;
    std::int64_t within = first % pass_.stride;
    for (std::int64_t lane = 0; lane < lanes; ++lane) {
      vector.rest[lane] = rest;
      vector.source.rows[lane] = outer * vector.source.row_length;
      vector.source.starts[lane] = rest * pass_.stride + within;
      vector.target.rows[lane] = outer * vector.target.row_length;
      vector.target.starts[lane] = rest * pass_.radix * pass_.stride + within;
      if (first + lane + 1 >= pass_.lines() || ++within < pass_.stride) continue;
      within = 0;
      if (++rest < pass_.rest) continue;
      rest = 0;
      ++outer;
    }
    vector.source.finish();
    vector.target.finish();
  }

  // Calls `body(vector, first, terms)` for a few terms at a time. Columns go side by side, and rows one after the
  // other.
  template <class Body>
  void for_tiles(std::span<Vector> vectors, bool are_columns, const Body& body) const {
    const std::int64_t run = are_columns ? column_tile : pass_.radix;
    for (std::int64_t start = 0; start < pass_.radix; start += run) {
      const std::int64_t end = std::min(start + run, pass_.radix);
      for (Vector& vector : vectors) {
        for (std::int64_t first = start; first < end; first += row_tile)
          body(vector, first, std::span(vector.data + first, std::min(row_tile, end - first)));
      }
    }
  }

  static void weigh(const T* weights, const Lines<T>& lines, std::int64_t first, std::span<Lanes<T>> terms) {
    if (weights == nullptr) return;
    std::array<Lanes<T>, row_tile> loaded;
    lines.load(weights, first, {loaded.data(), terms.size()}, false);
    for (std::size_t k = 0; k < terms.size(); ++k) terms[k] = terms[k] * loaded[k];
  }

  // An inverse is the forward transform between two conjugations.
  void conjugate_for_inverse(std::span<Lanes<T>> terms) const {
    if (!pass_.inverse) return;
    for (Lanes<T>& term : terms) term = term.conjugate();
  }

  void read(const Operands<T>& operands, std::span<Vector> vectors) const {
    for_tiles(vectors, vectors[0].source.step > 1, [&](const Vector& vector, std::int64_t first, auto terms) HWY_ATTR {
      vector.source.load(operands.source, first, terms);
      weigh(operands.weights_before, vector.source, first, terms);
      conjugate_for_inverse(terms);
    });
  }

  void write(const Operands<T>& operands, std::span<Vector> vectors) const {
    for_tiles(vectors, vectors[0].target.step > 1, [&](const Vector& vector, std::int64_t first, auto terms) HWY_ATTR {
      conjugate_for_inverse(terms);
      weigh(operands.weights_after, vector.target, first, terms);
      vector.target.store(operands.target, first, terms);
    });
  }

  // Each turn is the product of a coarse and a fine one, so few are looked up.
  void turn(const Vector& vector) const {
    constexpr std::int64_t fine_count = 32;
    const auto turn_of = [&](std::int64_t k) HWY_ATTR {
      return roots_at<T>(roots_, [&](std::int64_t lane) { return k * vector.rest[lane]; });
    };
    std::array<Lanes<T>, fine_count> fine;
    for (std::int64_t k = 0; k < std::min(fine_count, pass_.radix); ++k) fine[k] = turn_of(k);
    for (std::int64_t first = 0; first < pass_.radix; first += fine_count) {
      const Lanes<T> coarse = turn_of(first);
      for (std::int64_t k = 0; k < std::min(fine_count, pass_.radix - first); ++k)
        vector.data[first + k] = vector.data[first + k] * (coarse * fine[k]);
    }
  }

  Pass pass_;
  LaneTransform<T> transform_;
  RootsOfUnity roots_;
};

// Term k of either side comes from terms k and half - k of the other.
template <class T>
class UntanglePass {
 public:
  static constexpr std::int64_t lanes = Lanes<T>::count;
  static constexpr std::int64_t chunk = 4096;

  explicit UntanglePass(const Pass& pass) : pass_(pass), roots_(2 * pass.radix) {
    for (std::int64_t k = 0; k < std::min(chunk, pass.radix) + lanes; ++k)
      fine_.emplace_back(root_of_unity(k, 2 * pass.radix));
  }

  [[nodiscard]] std::int64_t bands() const { return pass_.outer * chunks(); }
  [[nodiscard]] static std::int64_t buffer_length() { return 0; }

  void run(const Operands<T>& operands, std::int64_t number, Lanes<T>*) const {
    const std::int64_t half = pass_.radix;
    const std::int64_t row = number / chunks();
    const T* from = operands.source + 2 * row * (pass_.inverse ? half + 1 : half);
    T* to = operands.target + 2 * row * (pass_.inverse ? half : half + 1);
    const std::int64_t first = number % chunks() * chunk;
    const std::int64_t end = std::min(first + chunk, half);
    if (first == 0) write_ends(from, to);
    const Lanes<T> coarse = Lanes<T>::all(std::complex<T>(roots_[first]));
    for (std::int64_t k = std::max<std::int64_t>(first, 1); k < end; k += lanes) {
      const Lanes<T> turn = coarse * Lanes<T>::load(reinterpret_cast<const T*>(&fine_[k - first]));
      if (k + lanes <= end) {
        combine(from + 2 * k, from + 2 * (half - k - lanes + 1), turn).store(to + 2 * k);
        continue;
      }
      const std::int64_t count = 2 * (end - k);
      std::array<T, 2 * lanes> own{};
      std::array<T, 2 * lanes> mirrored{};
      std::copy_n(from + 2 * k, count, own.begin());
      std::copy_n(from + 2 * (half - end + 1), count, mirrored.end() - count);
      combine(own.data(), mirrored.data(), turn).store(own.data());
      std::copy_n(own.begin(), count, to + 2 * k);
    }
  }

 private:
  [[nodiscard]] std::int64_t chunks() const { return ceil_div(pass_.radix, chunk); }

  [[nodiscard]] HWY_INLINE Lanes<T> combine(const T* own, const T* mirrored, const Lanes<T>& turn) const {
    const Lanes<T> a = Lanes<T>::load(own);
    const Lanes<T> b = Lanes<T>::load(mirrored).reversed().conjugate();
    const Lanes<T> odd = (a - b).times_minus_i();
    return pass_.inverse ? a + b - odd * turn.conjugate() : (a + b + odd * turn).scaled(0.5);
  }

  // The first and the last term are real, and share one pair.
  void write_ends(const T* from, T* to) const {
    const std::int64_t last = 2 * pass_.radix;
    const T other = from[pass_.inverse ? last : 1];
    to[0] = from[0] + other;
    to[pass_.inverse ? 1 : last] = from[0] - other;
    if (!pass_.inverse) to[1] = to[last + 1] = 0;
  }

  Pass pass_;
  RootsOfUnity roots_;
  std::vector<std::complex<T>> fine_;
};

template <class T>
class FourierKernel final : public HeavyKernel {
 public:
  FourierKernel(const kernel::Routine& op, int threads)
      : passes_(
            kernel::fourier::plan(op, {.longest_row = 2048, .longest_column = 1536, .least_lines = Lanes<T>::count})),
        threads_(threads_for(8 * passes_.scratch_length, threads)) {
    steps_.reserve(passes_.list.size());
    for (const Pass& pass : passes_.list) {
      steps_.push_back(pass.work == Pass::Work::Transform ? AnyPass(TransformPass<T>(pass))
                                                          : AnyPass(UntanglePass<T>(pass)));
      std::visit([&](const auto& step) { buffer_length_ = std::max(buffer_length_, step.buffer_length()); },
                 steps_.back());
    }
  }

  [[nodiscard]] std::int64_t workspace_bytes() const override {
    return round_up(scratch_bytes() + threads_ * buffer_length_ * std::int64_t{sizeof(Lanes<T>)}, 4096);
  }

  void run(const HeavyArgs& args) const override {
    const auto writable = [&](Pass::Place place) {
      if (place == Pass::Place::Output) return reinterpret_cast<T*>(args.results[0]);
      return reinterpret_cast<T*>(args.workspace) +
             (place == Pass::Place::FirstScratch ? 0 : 2 * passes_.scratch_length);
    };
    const auto input = [&](int number) { return reinterpret_cast<const T*>(args.inputs[number]); };
    const auto weights = [&](const Pass::Weights& table) { return table.input == 0 ? nullptr : input(table.input); };
    auto* const buffers = reinterpret_cast<Lanes<T>*>(args.workspace + scratch_bytes());
    for (std::size_t i = 0; i < steps_.size(); ++i) {
      const Pass& pass = passes_.list[i];
      const Operands<T> operands{pass.source == Pass::Place::Input ? input(0) : writable(pass.source),
                                 writable(pass.target), weights(pass.before), weights(pass.after)};
      std::visit([&](const auto& step) { run_step(step, operands, buffers); }, steps_[i]);
    }
  }

 private:
  using AnyPass = std::variant<TransformPass<T>, UntanglePass<T>>;

  [[nodiscard]] std::int64_t scratch_bytes() const {
    return passes_.scratch_buffers * passes_.scratch_length * 2 * std::int64_t{sizeof(T)};
  }

  void run_step(const auto& step, const Operands<T>& operands, Lanes<T>* buffers) const {
    const std::int64_t bands = step.bands();
    parallel_for(threads_, threads_, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t band = bands * begin / threads_; band < bands * end / threads_; ++band)
        step.run(operands, band, buffers + begin * buffer_length_);
    });
  }

  kernel::fourier::Passes passes_;
  int threads_;
  std::vector<AnyPass> steps_;
  std::int64_t buffer_length_ = 0;
};

std::unique_ptr<HeavyKernel> make_for_target(const kernel::Routine& op, const kernel::AnchorOp& anchor, int threads) {
  if (anchor.inputs[0].dtype == float32) return std::make_unique<FourierKernel<float>>(op, threads);
  return std::make_unique<FourierKernel<double>>(op, threads);
}

}  // namespace
}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {

HWY_EXPORT(make_for_target);

std::unique_ptr<HeavyKernel> make_fourier(const kernel::Routine& op, const kernel::AnchorOp& anchor, int threads) {
  return HWY_DYNAMIC_DISPATCH(make_for_target)(op, anchor, threads);
}

}  // namespace frit::cpu
#endif
