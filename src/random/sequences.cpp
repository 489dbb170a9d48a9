// Points that fill the unit cube more evenly than random ones. Their tables are made on the host.
#include <bit>
#include <boost/random/sobol.hpp>
#include <cmath>
#include <random>

#include "frit/random.hpp"
#include "random/sampler.hpp"

namespace frit::random {
namespace {

using namespace ops;

constexpr std::int64_t most_dimensions = 3667;
constexpr int index_bits = 31;

class Sequence {
 public:
  Sequence(std::string_view op, std::int64_t count, std::int64_t dimensions, const SequenceOptions& options,
           std::int64_t limit = most_dimensions)
      : generator_(options.generator), options_(options), count_(count), dtype_(options.dtype.value_or(float32)) {
    if (count < 0 || options.skip < 0 || count > INT32_MAX - options.skip)
      fail<ValueError>(op, ": cannot make ", count, " points after ", options.skip, "; there are 2^31 - 1");
    if (dimensions < 1 || dimensions > limit)
      fail<ValueError>(op, ": has 1 to ", limit, " dimensions, not ", dimensions);
    if (dtype_ != float32 && dtype_ != float64) fail<DTypeError>(op, ": makes float32 or float64, not ", dtype_);
    check_placement(op, options.device.value_or(default_device()), dtype_);
  }

  [[nodiscard]] TensorOptions in(DType dtype) const { return {dtype, options_.device}; }
  [[nodiscard]] TensorOptions reals() const { return in(dtype_); }
  [[nodiscard]] std::int64_t end() const { return options_.skip + count_; }
  [[nodiscard]] Tensor indices() const { return expand_dims(arange(options_.skip, end(), 1, in(int32)), 1); }
  [[nodiscard]] Tensor below_one(const Tensor& x) const { return minimum(x, 1 - finfo(dtype_).eps / 2); }

  // The standard fixes this engine's numbers, so a scramble is the same everywhere.
  [[nodiscard]] std::mt19937_64 scrambler() const {
    const RandomKey key = options_.scramble ? next_key() : RandomKey{};
    std::seed_seq words{key.seed, key.seed >> 32, key.stream, key.stream >> 32};
    return std::mt19937_64(words);
  }

 private:
  UseGenerator generator_;
  const SequenceOptions& options_;
  std::int64_t count_;
  DType dtype_;
};

// For each bit of a point's Gray code, the 32-bit fractions that it adds.
std::vector<std::uint32_t> direction_numbers(std::int64_t dimensions) {
  boost::random::sobol_engine<std::uint32_t, 32> engine(dimensions);
  std::vector<std::uint32_t> numbers;
  for (int bit = 0; bit < index_bits; ++bit) {
    engine.seed((std::uint32_t{2} << bit) - 2);  // The next point's Gray code has only this bit.
    for (std::int64_t i = 0; i < dimensions; ++i) numbers.push_back(engine());
  }
  return numbers;
}

// Each digit of a fraction flips a random choice of the lower ones.
void scramble_linearly(std::vector<std::uint32_t>& numbers, std::size_t dimensions, std::mt19937_64& random) {
  for (std::size_t dimension = 0; dimension < dimensions; ++dimension) {
    std::array<std::uint32_t, 32> flips{};
    for (unsigned digit = 0; digit < 32; ++digit) flips[digit] = (random() & ((1U << digit) - 1)) | 1U << digit;
    for (std::size_t i = dimension; i < numbers.size(); i += dimensions) {
      for (std::uint32_t digits = std::exchange(numbers[i], 0); digits != 0; digits &= digits - 1)
        numbers[i] ^= flips[std::countr_zero(digits)];
    }
  }
}

std::vector<std::int32_t> first_primes(std::int64_t count) {
  std::vector<std::int32_t> primes;
  for (std::int32_t number = 2; std::ssize(primes) < count; ++number) {
    if (std::ranges::none_of(primes, [&](std::int32_t prime) { return number % prime == 0; })) primes.push_back(number);
  }
  return primes;
}

}  // namespace

Tensor sobol(std::int64_t count, std::int64_t dimensions, const SequenceOptions& options) {
  const Sequence sequence("sobol", count, dimensions, options);
  std::vector<std::uint32_t> numbers = direction_numbers(dimensions);
  std::mt19937_64 random = sequence.scrambler();
  if (options.scramble) scramble_linearly(numbers, dimensions, random);
  for (std::int64_t i = 0; i < dimensions; ++i) numbers.push_back(options.scramble ? random() : 0);
  const Tensor table = bitcast(asarray(numbers, {index_bits + 1, dimensions}, sequence.in(uint32)), int32);
  const Tensor gray = sequence.indices() ^ bitwise_right_shift(sequence.indices(), 1);
  Tensor bits = broadcast_to(table[index_bits], {count, dimensions});
  for (int bit = 0; sequence.end() >> bit != 0; ++bit) bits = bits ^ where((gray & (1 << bit)) != 0, table[bit], 0);
  // Cut, not rounded, so that a point stays in its stratum.
  const TensorOptions reals = sequence.reals();
  return bitcast(reals.dtype == float64 ? bits : bits & ~0xFF, uint32).to(reals.dtype.value_or(float32)) * 0x1p-32;
}

// Scrambling maps each digit by a random linear function, and fills the digits that no point has at random.
Tensor halton(std::int64_t count, std::int64_t dimensions, const SequenceOptions& options) {
  const Sequence sequence("halton", count, dimensions, options);
  const std::vector<std::int32_t> primes = first_primes(dimensions);
  const int digits = std::max<int>(std::bit_width(static_cast<std::uint64_t>(sequence.end())), 1);
  std::mt19937_64 random = sequence.scrambler();
  std::vector<std::int32_t> maps;  // [dimensions, digits, factor and shift]
  std::vector<double> tails;
  for (const std::int32_t prime : primes) {
    double tail = 0;
    for (int digit = 0; digit < 53; ++digit) {
      const auto factor = static_cast<std::int32_t>(options.scramble ? 1 + random() % (prime - 1) : 1);
      const auto shift = static_cast<std::int32_t>(options.scramble ? random() % prime : 0);
      if (digit < digits) maps.insert(maps.end(), {factor, shift});
      tail += digit < digits ? 0 : shift * std::pow(prime, digits - 1 - digit);
    }
    tails.push_back(tail);
  }
  const Tensor bases = asarray(primes, sequence.in(int32));
  const Tensor table = asarray(maps, {dimensions, digits, 2}, sequence.in(int32));
  Tensors mapped;
  for (Tensor rest = sequence.indices(); std::ssize(mapped) < digits; rest = floor_divide(rest, bases)) {
    const Tensor map = table[{Slice{}, mapped.size()}];
    mapped.push_back((rest % bases * map[{Slice{}, 0}] + map[{Slice{}, 1}]) % bases);
  }
  Tensor points = asarray(tails, sequence.reals());
  for (; !mapped.empty(); mapped.pop_back()) points = (points + mapped.back()) / bases;
  return sequence.below_one(points);
}

Tensor latin_hypercube(std::int64_t count, std::int64_t dimensions, const SequenceOptions& options) {
  const Sequence sequence("latin_hypercube", count, dimensions, options, INT64_MAX);
  if (options.skip != 0) fail<ValueError>("latin_hypercube: its points cannot be continued, so skip must be 0");
  const Tensor strata = transpose(permutation(count, {Shape{dimensions}, int32, options.device, options.generator}));
  const Tensor within =
      options.scramble ? rand({count, dimensions}, sequence.reals()) : full({}, 0.5, sequence.reals());
  // A margin keeps rounding from moving a point to the next stratum.
  const double margin = std::min(2 * static_cast<double>(count) * finfo(within.dtype()).eps, 0.5);
  return sequence.below_one((strata + clip(within, margin, 1 - margin)) / count);
}

}  // namespace frit::random
