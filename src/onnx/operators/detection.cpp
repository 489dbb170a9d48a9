// Non-maximum suppression. The boxes stay on the device; the host only learns how many are left.
#include "onnx/operators/common.hpp"

namespace frit::onnx::importer {
namespace {

constexpr std::int64_t block_size = 1024;

// Whether each box of `a` overlaps each of `b` by more than `limit`. A box is [2, 2]: its lowest and highest corner.
Tensor overlaps(const Tensor& a, const Tensor& b, double limit) {
  const auto area = [](const Tensor& low, const Tensor& high) {
    const Tensor sides = maximum(high - low, 0);
    return sliced(sides, -1, 0) * sliced(sides, -1, 1);
  };
  const Tensor low = expand_dims(sliced(a, 1, 0), 1);
  const Tensor high = expand_dims(sliced(a, 1, 1), 1);
  const Tensor shared = area(maximum(low, sliced(b, 1, 0)), minimum(high, sliced(b, 1, 1)));
  return (shared > 0) & (shared / (area(low, high) + area(sliced(b, 1, 0), sliced(b, 1, 1)) - shared) > limit);
}

// Of the `candidates`, best first, those that no better survivor overlaps.
Tensor survivors(const Tensor& boxes, const Tensor& candidates, std::int64_t most, double limit) {
  Tensor kept = zeros({0}, {int64});
  for (std::int64_t start = 0; start < candidates.numel() && kept.numel() < most; start += block_size) {
    const Tensor block = candidates[Slice{start, start + block_size}];
    const Tensor own = take(boxes, block);
    const Tensor is_free = ~any(overlaps(take(boxes, kept), own, limit), 0);
    const Tensor beats = triu(overlaps(own, own, limit), 1);
    // Each round settles at least one more box, and a few rounds usually settle all.
    Tensor lives = is_free;
    for (bool changed = true; changed;) {
      const Tensor next = is_free & ~any(beats & expand_dims(lives, 1), 0);
      changed = any(next != lives).item<bool>();
      lives = next;
    }
    kept = concat({kept, masked_select(block, lives)});
  }
  return kept[Slice{0, most}];
}

Value run_suppression(Call& c) {
  const Tensor scores = c.ranked(1, 3);
  if (c.shape(0) != Shape{scores.size(0), scores.size(2), 4})
    fail<ShapeError>("boxes of shape ", c.shape(0), " do not fit scores of shape ", scores.shape());
  const Tensor first = sliced(c[0], 2, Slice{0, 2});
  const Tensor second = sliced(c[0], 2, Slice{2, 4});
  const Tensor boxes = c.flag("center_point_box") ? stack({first - second / 2, first + second / 2}, 2)
                                                  : stack({minimum(first, second), maximum(first, second)}, 2);
  const std::int64_t most = c.has(2) ? c.read_integer(2) : 0;
  const double limit = c.has(3) ? c.read_number(3).as<double>() : 0;
  Tensors rows{zeros({0, 3}, {int64})};
  if (most <= 0 || scores.numel() == 0) return rows[0];
  const Tensor counts = c.has(4) ? ~(scores <= c.read_number(4)) & ~isnan(scores) : ~isnan(scores);
  const Tensor order = argsort(where(isnan(scores), -infinity, scores), 2, {.descending = true});
  const std::vector<std::int64_t> candidates = sum(counts, 2).to_vector<std::int64_t>();
  for (std::int64_t i = 0; i < std::ssize(candidates); ++i) {
    if (candidates[i] == 0) continue;
    const std::int64_t image = i / scores.size(1);
    const std::int64_t kind = i % scores.size(1);
    const Tensor kept = survivors(boxes[image], order[{image, kind, Slice{0, candidates[i]}}], most, limit);
    rows.push_back(stack({full_like(kept, image), full_like(kept, kind), kept}, 1));
  }
  return concat(rows);
}

constexpr Operator table[]{{"NonMaxSuppression", run_suppression, 2, 5, "center_point_box", 0, 0b11100}};

}  // namespace

Operators detection_operators() { return table; }

}  // namespace frit::onnx::importer
