#include "onnx/operators/common.hpp"

namespace frit::onnx::importer {
namespace {

Value run_suppression(NodeContext& c) {
  const Tensor scores = c.ranked(1, 3);
  if (c.shape(0) != Shape{scores.size(0), scores.size(2), 4})
    fail<ShapeError>("boxes of shape ", c.shape(0), " do not fit scores of shape ", scores.shape());
  const Tensor first = sliced(c[0], 2, Slice{0, 2});
  const Tensor second = sliced(c[0], 2, Slice{2, 4});
  const Tensor boxes = c.flag("center_point_box") ? concat({first - second / 2, first + second / 2}, 2)
                                                  : concat({minimum(first, second), maximum(first, second)}, 2);
  const std::int64_t most = c.has(2) ? c.read_integer(2) : 0;
  const double limit = c.has(3) ? c.read_number(3).as<double>() : 0;
  Tensors rows{zeros({0, 3}, {int64})};
  if (most <= 0 || scores.numel() == 0) return rows[0];
  NmsOptions options{most};
  if (c.has(4)) options.score_threshold = c.read_number(4).as<double>();
  // Most classes have no candidate at all, and one read tells which.
  const Tensor counts = options.score_threshold ? scores > *options.score_threshold : ~isnan(scores);
  const std::vector<std::int64_t> candidates = sum(counts, 2).to_vector<std::int64_t>();
  for (std::int64_t i = 0; i < std::ssize(candidates); ++i) {
    if (candidates[i] == 0) continue;
    const std::int64_t image = i / scores.size(1);
    const std::int64_t kind = i % scores.size(1);
    const Tensor kept = nms(boxes[image], scores[{image, kind}], limit, options);
    rows.push_back(stack({full_like(kept, image), full_like(kept, kind), kept}, 1));
  }
  return concat(rows);
}

constexpr Operator table[]{{"NonMaxSuppression", run_suppression, 2, 5, "center_point_box", 0, 0b11100}};

}  // namespace

Operators detection_operators() { return table; }

}  // namespace frit::onnx::importer
