#include "frit/ops/interpolate.hpp"

#include <cmath>

#include "frit/ops/resampling.hpp"
#include "ops/recording/autocast.hpp"
#include "ops/recording/axes.hpp"
#include "ops/recording/formula_op.hpp"
#include "ops/recording/tracer.hpp"

namespace frit {
namespace {

using namespace ops;
using enum kernel::Accepts;
using enum InterpolateMode;

constexpr Op interpolate_op{.name = "interpolate", .autocast = AutocastClass::Wide, .traced_as = TracedAs::Resize};
constexpr std::int64_t leading_axes = 2;

struct Resize {
  std::int64_t from;
  std::int64_t to;
  double step;  // In the source, from one result to the next.
};

Resize resize_of(std::int64_t from, std::size_t axis, const InterpolateOptions& options) {
  const auto own = [axis](const auto& values) { return values[values.size() == 1 ? 0 : axis]; };
  const bool by_factor = options.size.empty();
  const double size = by_factor ? std::floor(static_cast<double>(from) * own(options.scale_factor))
                                : static_cast<double>(own(options.size));
  if (from == 0 || !(size >= 1) || size >= 0x1p53)
    fail<ShapeError>("interpolate: cannot resize an axis of ", from, " elements to ", size);
  const auto length = static_cast<double>(from);
  double step = by_factor && !options.recompute_scale_factor ? 1 / own(options.scale_factor) : length / size;
  if (options.align_corners) step = size > 1 ? (length - 1) / (size - 1) : 0;
  return {from, static_cast<std::int64_t>(size), step};
}

std::vector<Resize> checked_resizes(const Tensor& x, const InterpolateOptions& options) {
  const std::int64_t axes = std::ssize(node_of(x, "interpolate")->shape) - leading_axes;
  if (axes < 1 || axes > 3) fail<ShapeError>("interpolate: needs [N, C] and one to three more axes, not ", x.shape());
  const bool is_nearest = options.mode <= NearestExact;
  const int mode = static_cast<int>(options.mode) - static_cast<int>(Linear);
  if (!is_nearest && (options.mode == Bicubic ? 2 : mode + 1) != axes) {
    constexpr std::array names{"linear", "bilinear", "trilinear", "bicubic"};
    fail<ShapeError>("interpolate: shape ", x.shape(), " needs the mode ", names[axes - 1], ", not ", names[mode]);
  }
  if (is_nearest && options.align_corners)
    fail<ValueError>("interpolate: align_corners needs a linear mode, or bicubic");
  if (options.antialias && options.mode != Bilinear && options.mode != Bicubic)
    fail<ValueError>("interpolate: antialias needs the mode bilinear or bicubic");
  if (options.size.empty() == options.scale_factor.empty())
    fail<ValueError>("interpolate: needs either a size or a scale_factor");
  if (options.recompute_scale_factor && options.scale_factor.empty())
    fail<ValueError>("interpolate: recompute_scale_factor needs a scale_factor");
  const std::int64_t given = std::ssize(options.size) + std::ssize(options.scale_factor);
  if (given != 1 && given != axes)
    fail<ShapeError>("interpolate: shape ", x.shape(), " has ", axes, " axes to resize, not ", given);
  std::vector<Resize> resizes;
  resizes.reserve(axes);
  for (std::int64_t i = 0; i < axes; ++i) resizes.push_back(resize_of(x.size(leading_axes + i), i, options));
  return resizes;
}

// Whether the nearest positions show each element equally often. A step that float32 rounds down may fall short.
bool only_repeats(const Resize& resize, InterpolateMode mode) {
  const std::int64_t count = resize.to / resize.from;
  const auto times = static_cast<double>(count);
  const auto step = static_cast<float>(resize.step);
  return resize.to % resize.from == 0 && step == static_cast<float>(1 / times) &&
         (mode == NearestExact || step * times >= 1);
}

// A broadcast needs no indices, and its gradient is a sum instead of a scatter.
Tensor repeated(const Tensor& x, const std::vector<Resize>& resizes) {
  Shape once{x.size(0), x.size(1)};
  Shape often = once;
  for (const Resize& resize : resizes) {
    once.push_back(resize.from);
    once.push_back(1);
    often.push_back(resize.from);
    often.push_back(resize.to / resize.from);
  }
  return broadcast_to(reshape(x, once), often);
}

Tensor nearest(const Tensor& x, std::vector<Resize> resizes, InterpolateMode mode) {
  static const FormulaOp source_of("interpolate", Floats, "i, start, step", "floor((i + start) * step)");
  for (Resize& resize : resizes) {
    // For images, PyTorch disregards the factor if the size stays or doubles.
    if (mode == Nearest && resizes.size() == 2 && (resize.to == resize.from || resize.to == 2 * resize.from))
      resize.step = resize.to == resize.from ? 1 : 0.5;
  }
  if (std::ranges::all_of(resizes, [mode](const Resize& resize) { return only_repeats(resize, mode); }))
    return repeated(x, resizes);
  Tensor flat = zeros({}, beside(x, int64));
  for (const Resize& resize : resizes) {
    const Tensor source = source_of(arange(resize.to, beside(x, float32)), mode == Nearest ? 0 : 0.5, resize.step);
    flat = expand_dims(flat, -1) * resize.from + minimum(source.to(int64), resize.from - 1);
  }
  return take(flatten(x, leading_axes), flat, leading_axes);
}

Tensor linear_along(const Tensor& x, std::int64_t axis, const Resize& resize, bool align_corners) {
  static const FormulaOp source_of("interpolate", Floats, "i, centre, step",
                                   "maximum((i + centre) * step - centre, 0)");
  static const FormulaOp blend("interpolate", Floats, "a, b, share", "a * (1 - share) + b * share");

  const Tensor source = source_of(arange(resize.to, beside(x, x.dtype())), align_corners ? 0 : 0.5, resize.step);
  const Tensor before = minimum(source.to(int64), resize.from - 1);
  return blend(take(x, before, axis), take(x, minimum(before + 1, resize.from - 1), axis),
               along_axis(minimum(source - before, 1), axis, x.ndim()));
}

// Two taps are cheap to work out on the device. Wider filters come as a table from the host.
Tensor blended_along(const Tensor& x, std::int64_t axis, const Resize& resize, const InterpolateOptions& options) {
  const bool is_cubic = options.mode == Bicubic;
  if (resize.to == resize.from && (!is_cubic || options.antialias || resize.step == 1)) return x;
  if (options.antialias)
    return resample_axis(x, axis, detail::antialiased(resize.from, resize.to, resize.step, is_cubic));
  if (!is_cubic) return linear_along(x, axis, resize, options.align_corners);
  const double start = options.align_corners ? 0 : (resize.step - 1) / 2;
  return detail::resample_axis(x, axis, {resize.from, resize.to, start, resize.step, true});
}

}  // namespace

Tensor interpolate(const Tensor& x, const InterpolateOptions& options) {
  const std::vector<Resize> resizes = checked_resizes(x, options);
  Shape shape{x.size(0), x.size(1)};
  for (const Resize& resize : resizes) shape.push_back(resize.to);
  check_shape("interpolate", shape);
  // One step if the sizes alone tell the positions, however those are rounded.
  const auto is_plain = [&](const Resize& resize) {
    if (options.mode <= NearestExact) return only_repeats(resize, options.mode);
    if (options.mode == Bicubic || options.antialias) return false;
    return options.align_corners || resize.step == static_cast<double>(resize.from) / static_cast<double>(resize.to);
  };
  const auto describe = [&]() -> std::optional<TracedCall> {
    if (!is_floating(x.dtype()) || !std::ranges::all_of(resizes, is_plain)) return {};
    return TracedCall({x}, tracing::ResizeAttributes{options.mode > NearestExact, options.align_corners});
  };
  return traced(interpolate_op, describe, [&] {
    if (options.mode <= NearestExact)
      return reshape(nearest(autocast(interpolate_op, x), resizes, options.mode), shape);
    require_floating("interpolate", x);
    Tensor result = x.to(widened(x.dtype()));
    // Inner axes cost most, so their turn is when the tensor is smallest.
    for (std::int64_t i = 0; i < std::ssize(resizes); ++i) {
      if (resizes[i].to < resizes[i].from) result = blended_along(result, leading_axes + i, resizes[i], options);
    }
    for (std::int64_t i = std::ssize(resizes); i-- > 0;) {
      if (resizes[i].to >= resizes[i].from) result = blended_along(result, leading_axes + i, resizes[i], options);
    }
    return result.to(autocast(interpolate_op, x.dtype()));
  });
}

}  // namespace frit
