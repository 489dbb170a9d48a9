#include "core/region.hpp"

#include <algorithm>
#include <cstring>

#include "core/shape.hpp"

namespace frit {
namespace {

Shape sliced_shape(const Region& region) {
  Shape shape = region.whole;
  if (!region.slices.empty()) shape[region.axis] = 0;
  for (const Span& slice : region.slices) shape[region.axis] += slice.size();
  return shape;
}

// Neighbours in both the whole tensor and the region.
struct Run {
  Span whole;
  std::int64_t local;
};

std::vector<Run> runs_of(const Region& region) {
  const std::int64_t total = numel(region.whole);
  const Span kept = region.flat.value_or(Span{0, total});
  if (region.slices.empty() || total == 0) return {{kept, 0}};
  const std::int64_t inner = dense_strides(region.whole)[region.axis];
  std::vector<Run> runs;
  std::int64_t passed = 0;
  for (std::int64_t outer = 0; outer < total && passed < kept.end; outer += inner * region.whole[region.axis]) {
    for (const Span& slice : region.slices) {
      const std::int64_t begin = std::max(passed, kept.begin);
      const std::int64_t end = std::min(passed + slice.size() * inner, kept.end);
      const std::int64_t shift = outer + slice.begin * inner - passed;
      if (begin < end) runs.push_back({{begin + shift, end + shift}, begin - kept.begin});
      passed += slice.size() * inner;
    }
  }
  return runs;
}

}  // namespace

bool Region::is_valid() const {
  if (!slices.empty() && (axis < 0 || axis >= std::ssize(whole))) return false;
  std::int64_t reached = 0;
  for (const Span& slice : slices) {
    if (slice.begin < reached || slice.end < slice.begin || slice.end > whole[axis]) return false;
    reached = slice.end;
  }
  return !flat || (flat->begin >= 0 && flat->begin <= flat->end && flat->end <= numel(sliced_shape(*this)));
}

Shape Region::shape() const { return flat ? Shape{flat->size()} : sliced_shape(*this); }

bool are_disjoint(const std::vector<Region>& regions) {
  std::vector<Span> spans;
  for (const Region& region : regions) {
    for (const Run& run : runs_of(region)) {
      if (run.whole.size() > 0) spans.push_back(run.whole);
    }
  }
  std::ranges::sort(spans, {}, &Span::begin);
  return std::ranges::adjacent_find(spans, [](Span a, Span b) { return a.end > b.begin; }) == spans.end();
}

void copy_overlap(std::byte* target, const Region& to, const std::byte* source, const Region& from,
                  std::int64_t item_bytes) {
  const std::vector<Run> wanted = runs_of(to);
  const std::vector<Run> given = runs_of(from);
  for (auto a = wanted.begin(), b = given.begin(); a != wanted.end() && b != given.end();) {
    const Span shared{std::max(a->whole.begin, b->whole.begin), std::min(a->whole.end, b->whole.end)};
    if (shared.size() > 0) {
      std::memcpy(target + (a->local + shared.begin - a->whole.begin) * item_bytes,
                  source + (b->local + shared.begin - b->whole.begin) * item_bytes, shared.size() * item_bytes);
    }
    ++(a->whole.end < b->whole.end ? a : b);
  }
}

}  // namespace frit
