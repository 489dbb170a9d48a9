// Non-maximum suppression. The boxes stay on the device; the host only learns how many are left.
#include "frit/ops/detection.hpp"

#include "ops/recording/axes.hpp"
#include "ops/recording/record.hpp"

namespace frit {
namespace {

constexpr std::int64_t block_size = 1024;

// Whether each box of `a` overlaps each of `b` by more than `limit`. A box is [2, 2]: its lowest and highest corner.
Tensor overlaps(const Tensor& a, const Tensor& b, double limit) {
  const auto area = [](const Tensor& low, const Tensor& high) {
    const Tensor sides = maximum(high - low, 0);
    return sides[{ellipsis, 0}] * sides[{ellipsis, 1}];
  };
  const Tensor low = expand_dims(a[{Slice{}, 0}], 1);
  const Tensor high = expand_dims(a[{Slice{}, 1}], 1);
  const Tensor shared = area(maximum(low, b[{Slice{}, 0}]), minimum(high, b[{Slice{}, 1}]));
  return (shared > 0) & (shared / (area(low, high) + area(b[{Slice{}, 0}], b[{Slice{}, 1}]) - shared) > limit);
}

// Of the `candidates`, best first, those that no better survivor overlaps.
Tensor survivors(const Tensor& boxes, const Tensor& candidates, std::int64_t most, double limit) {
  Tensor kept = zeros({0}, ops::beside(boxes, int64));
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

}  // namespace

Tensor nms(const Tensor& boxes, const Tensor& scores, double iou_threshold, const NmsOptions& options) {
  ops::require_floating("nms", boxes);
  ops::require_floating("nms", scores);
  if (scores.ndim() != 1 || boxes.shape() != Shape{scores.size(0), 4})
    fail<ShapeError>("nms: needs boxes [N, 4] and scores [N], not ", boxes.shape(), " and ", scores.shape());
  if (options.max_boxes.value_or(0) < 0) fail<ValueError>("nms: max_boxes is negative");
  const NoGrad untaped;
  const Tensor counts = options.score_threshold ? scores > *options.score_threshold : ~isnan(scores);
  const Tensor order = argsort(scores, 0, {.descending = true});
  const Tensor corners = reshape(boxes.to(widened(boxes.dtype())), {boxes.size(0), 2, 2});
  return survivors(corners, masked_select(order, take(counts, order)), options.max_boxes.value_or(scores.numel()),
                   iou_threshold);
}

}  // namespace frit
