#pragma once

#include <optional>

#include "frit/tensor.hpp"

namespace frit {

struct NmsOptions {
  std::optional<std::int64_t> max_boxes = {};  ///< Stops once so many are kept.
  std::optional<double> score_threshold = {};  ///< Only higher scores count.
};

/// Non-maximum suppression of boxes [N, 4] as (x1, y1, x2, y2). Gives the indices, best score first, of the boxes whose
/// intersection over union with each better box that is kept is at most `iou_threshold`. A score of NaN never counts.
FRIT_API Tensor nms(const Tensor& boxes, const Tensor& scores, double iou_threshold, const NmsOptions& options = {});

}  // namespace frit
