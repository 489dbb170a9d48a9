#include "kernel/routines/fourier.hpp"

#include <algorithm>
#include <bit>
#include <functional>

namespace frit::kernel::fourier {
namespace {

using Place = Pass::Place;

// The largest first. What is not smooth stays as one factor.
std::vector<std::int64_t> prime_factors(std::int64_t length) {
  std::vector<std::int64_t> factors;
  for (std::int64_t prime = 2; prime <= largest_prime; ++prime) {
    for (; length % prime == 0; length /= prime) factors.push_back(prime);
  }
  if (length > 1) factors.push_back(length);
  std::ranges::reverse(factors);
  return factors;
}

// As few radices as fit, and about equal ones.
std::vector<std::int64_t> radices(std::int64_t length, std::int64_t lines, bool is_row, const Capacity& capacity) {
  constexpr std::int64_t least_split = 64;
  const bool is_busy = lines >= capacity.least_lines || length < least_split;
  if (is_busy && length <= (is_row ? capacity.longest_row : capacity.longest_column)) return {length};
  for (std::size_t count = 2;; ++count) {
    std::vector<std::int64_t> parts(count, 1);
    for (const std::int64_t factor : prime_factors(length)) *std::ranges::min_element(parts) *= factor;
    if (std::ranges::max(parts) <= capacity.longest_column) return parts;
  }
}

// `whole` has the length as its radix, and the weights of the first and the last pass.
void add_transform(std::vector<Pass>& passes, const Pass& whole, const Capacity& capacity) {
  std::int64_t done = 1;
  for (const std::int64_t radix : radices(whole.radix, whole.lines(), whole.stride == 1, capacity)) {
    Pass& pass = passes.emplace_back(whole);
    pass.radix = radix;
    pass.stride = whole.stride * done;
    if (done > 1) pass.before = {};
    done *= radix;
    pass.rest = whole.radix / done;
    if (pass.rest > 1) pass.after = {};
  }
}

// From the output backwards. A pass that writes just where it has read works in place.
int assign_places(std::vector<Pass>& passes) {
  int used = 0;
  Place target = Place::Output;
  for (std::size_t i = passes.size(); i-- > 0;) {
    Pass& pass = passes[i];
    pass.target = target;
    if (i == 0) break;
    const bool in_place =
        pass.work == Pass::Work::Transform && pass.rest == 1 && pass.source_row() == pass.target_row();
    if (!in_place) target = target == Place::FirstScratch ? Place::SecondScratch : Place::FirstScratch;
    pass.source = target;
    used = std::max(used, static_cast<int>(target) - static_cast<int>(Place::Output));
  }
  return used;
}

}  // namespace

bool is_smooth(std::int64_t length) { return length == 1 || prime_factors(length)[0] <= largest_prime; }

std::int64_t next_fast_length(std::int64_t length) {
  std::int64_t best = INT64_MAX;
  for (std::int64_t fives = 1; fives / 5 < length; fives *= 5) {
    for (std::int64_t odd = fives; odd / 3 < length; odd *= 3) {
      const auto twos = static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(ceil_div(length, odd))));
      best = std::min(best, odd * twos);
    }
  }
  return best;
}

std::vector<std::int64_t> butterflies(std::int64_t length, std::int64_t most) {
  int twos = std::countr_zero(static_cast<std::uint64_t>(length));
  std::vector<std::int64_t> list = prime_factors(length >> twos);
  const int most_twos = std::countr_zero(static_cast<std::uint64_t>(most));
  for (int count = (twos + most_twos - 1) / most_twos; count > 0; --count) {
    const int taken = (twos + count - 1) / count;
    list.push_back(std::int64_t{1} << taken);
    twos -= taken;
  }
  return list;
}

Passes plan(const Routine& op, const Capacity& capacity) {
  const auto kind = static_cast<Kind>(op.kind);
  const Shape& shape = kind == Kind::ToReal ? op.shapes.back() : op.shapes[0];
  Pass whole{.inverse = op.options[0] != 0, .outer = shape[0], .radix = shape[1], .stride = shape[2]};
  if (kind == Kind::FromReal || kind == Kind::ToReal) whole.radix /= 2;
  Pass untangle = whole;
  untangle.work = Pass::Work::Untangle;

  Passes passes;
  if (kind == Kind::Chirped) {
    const Pass::Weights chirp{1, whole.radix};
    whole.radix = op.shapes[2][0];
    whole.inverse = false;
    whole.before = chirp;
    add_transform(passes.list, whole, capacity);
    whole.inverse = true;
    whole.before = {2, whole.radix};
    whole.after = chirp;
  }
  if (kind == Kind::ToReal) passes.list.push_back(untangle);
  add_transform(passes.list, whole, capacity);
  if (kind == Kind::FromReal) passes.list.push_back(untangle);
  passes.scratch_buffers = assign_places(passes.list);
  passes.scratch_length = round_up(whole.lines() * whole.radix, 64);
  return passes;
}

}  // namespace frit::kernel::fourier
