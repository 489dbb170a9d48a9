// Resize, one axis after the other. The host works out each result's sources from the sizes alone.
#include <algorithm>
#include <cmath>

#include "frit/ops/resampling.hpp"
#include "onnx/operators/common.hpp"

namespace frit::onnx::importer {
namespace {

constexpr double most_taps = 0x1p23;  // In the table for one axis.

struct ResizedAxis {
  std::int64_t from;
  std::int64_t to;
  double scale = 1;
  double exact_to;   // Before it is rounded to a size.
  double start = 0;  // The region, as fractions of the input.
  double end = 1;

  [[nodiscard]] bool changes() const { return from != to || scale != 1 || start != 0 || end != 1; }
};

struct Method {
  explicit Method(const NodeContext& c)
      : is_old(c.opset() < 11 || c.step().is("Upsample")),
        mode(c.word("mode", "nearest")),
        positions(c.word("coordinate_transformation_mode", is_old ? "asymmetric" : "half_pixel")),
        rounding(c.word("nearest_mode", is_old ? "floor" : "round_prefer_floor")),
        cubic_a(c.real("cubic_coeff_a", -0.75)),
        antialias(c.flag("antialias")),
        excludes_outside(c.flag("exclude_outside")) {}

  [[nodiscard]] bool crops() const { return positions == "tf_crop_and_resize"; }

  // Where in the input the result `index` lies.
  [[nodiscard]] double source_of(const ResizedAxis& axis, std::int64_t index) const {
    const auto at = static_cast<double>(index);
    const auto last = static_cast<double>(axis.from - 1);
    const auto steps = static_cast<double>(axis.to - 1);
    if (positions == "asymmetric") return at / axis.scale;
    if (positions == "align_corners") return axis.to == 1 ? 0 : at * last / steps;
    if (crops()) return last * (axis.start + (axis.end - axis.start) * (axis.to == 1 ? 0.5 : at / steps));
    if (positions == "pytorch_half_pixel" && axis.to == 1) return 0;
    const double centre = (at + 0.5) / axis.scale;
    if (positions == "tf_half_pixel_for_nn") return centre;
    const double lost = positions == "half_pixel_symmetric" ? 1 - static_cast<double>(axis.to) / axis.exact_to : 0;
    return centre - 0.5 + lost * (last + 1) / 2;
  }

  [[nodiscard]] double nearest(const ResizedAxis& axis, double source) const {
    const double near = static_cast<float>(source);  // What should be a whole or a half number becomes one.
    if (rounding == "ceil" || (is_old && axis.scale < 1)) return std::ceil(near);
    if (rounding == "floor") return std::floor(near);
    return rounding == "round_prefer_ceil" ? std::floor(near + 0.5) : std::ceil(near - 0.5);
  }

  bool is_old;
  std::string_view mode;
  std::string_view positions;
  std::string_view rounding;
  double cubic_a;
  bool antialias;
  bool excludes_outside;
};

std::vector<ResizedAxis> axes_of(const NodeContext& c, const Method& method) {
  const Shape& shape = c.shape(0);
  const Shape axes = axes_in(c.integers("axes"), c.rank(0));
  std::vector<ResizedAxis> all;
  for (const std::int64_t size : shape) all.push_back({size, size, 1, static_cast<double>(size)});
  const auto scale_by = [&](std::int64_t axis, double scale, double rounded) {
    if (std::isnan(scale + rounded) || scale <= 0 || rounded >= 0x1p31)
      fail<ValueError>("frit cannot resize an axis of ", shape[axis], " by ", scale);
    all[axis] = {shape[axis], static_cast<std::int64_t>(rounded), scale, scale * static_cast<double>(shape[axis])};
  };
  if (c.has(3) && numel(c.shape(3)) > 0) {
    const Shape sizes = sized("sizes", c.read_integers(3), std::ssize(axes));
    std::vector<double> scales;
    scales.reserve(axes.size());
    for (std::size_t i = 0; i < axes.size(); ++i)
      scales.push_back(
          sizes[i] == shape[axes[i]] ? 1 : static_cast<double>(sizes[i]) / static_cast<double>(shape[axes[i]]));
    const std::string_view policy = c.word("keep_aspect_ratio_policy", "stretch");
    for (std::size_t i = 0; i < axes.size(); ++i) {
      const double common = policy == "not_larger" ? std::ranges::min(scales) : std::ranges::max(scales);
      const double scale = policy == "stretch" ? scales[i] : common;
      scale_by(axes[i], scale, std::floor(scale * static_cast<double>(shape[axes[i]]) + 0.5));
      if (policy == "stretch") all[axes[i]].exact_to = static_cast<double>(sizes[i]);
    }
  } else {
    const Attribute* const listed = c.attribute("scales", Attribute::Kind::Reals);
    const std::vector<double> scales = listed != nullptr ? listed->reals : c.read_reals(method.is_old ? 1 : 2);
    if (scales.size() != axes.size()) fail<ShapeError>("scales needs ", axes.size(), " numbers, not ", scales.size());
    // In float32, as the scales are: 10 times 0.7 is then 7.
    for (std::size_t i = 0; i < axes.size(); ++i)
      scale_by(axes[i], scales[i], std::floor(static_cast<float>(scales[i]) * static_cast<float>(shape[axes[i]])));
  }
  if (!method.crops() || !c.has(1)) return all;
  const std::vector<double> region = c.read_reals(1);
  if (region.size() != 2 * axes.size())
    fail<ShapeError>("roi needs ", 2 * axes.size(), " numbers, not ", region.size());
  for (std::size_t i = 0; i < axes.size(); ++i) {
    all[axes[i]].start = region[i];
    all[axes[i]].end = region[axes.size() + i];
    if (!std::isfinite(region[i] + region[axes.size() + i])) fail<ValueError>("roi must be finite");
  }
  return all;
}

// frit's own `interpolate` needs no tables. Undefined if it might differ.
Tensor interpolated(const Tensor& x, const Method& method, const std::vector<ResizedAxis>& all) {
  if (x.ndim() < 3 || x.ndim() > 5 || all[0].changes() || all[1].changes()) return {};
  const bool is_centred = method.positions == "half_pixel" || method.positions == "pytorch_half_pixel";
  const bool is_nearest = method.mode == "nearest";
  InterpolateOptions options{.align_corners = method.positions == "align_corners"};
  for (const ResizedAxis& axis : std::span(all).subspan(2)) {
    if (axis.exact_to != static_cast<double>(axis.to) || axis.to < 2 || (is_nearest && axis.to % axis.from != 0))
      return {};
    options.size.push_back(axis.to);
  }
  if (is_nearest) {
    const bool repeats = is_centred ? method.rounding.starts_with("round")
                                    : method.positions == "asymmetric" && method.rounding == "floor";
    options.mode = InterpolateMode::NearestExact;
    return repeats ? interpolate(x, options) : Tensor();
  }
  if (method.mode == "cubic" || method.antialias || !is_floating(x.dtype()) || !(is_centred || options.align_corners))
    return {};
  options.mode = x.ndim() == 3   ? InterpolateMode::Linear
                 : x.ndim() == 4 ? InterpolateMode::Bilinear
                                 : InterpolateMode::Trilinear;
  return interpolate(x, options);
}

Tensor resized_along(const Tensor& x, std::int64_t axis, const ResizedAxis& sizes, const Method& method) {
  const auto last = static_cast<double>(sizes.from - 1);
  const auto inside = [&](double at) { return static_cast<std::int64_t>(std::clamp(at, 0.0, last)); };
  const double narrowing = method.antialias ? std::min(sizes.scale, 1.0) : 1;
  const double reach = method.mode == "nearest" ? 0.5 : std::ceil((method.mode == "cubic" ? 2 : 1) / narrowing);
  if (2 * reach * static_cast<double>(sizes.to) > most_taps)
    fail<ShapeError>("in this mode, frit cannot resize an axis of ", sizes.from, " to ", sizes.to);
  if (method.mode == "nearest") {
    std::vector<std::int64_t> sources;
    sources.reserve(sizes.to);
    for (std::int64_t i = 0; i < sizes.to; ++i)
      sources.push_back(inside(method.nearest(sizes, method.source_of(sizes, i))));
    return take(x, asarray(sources), axis);
  }
  const double start = method.source_of(sizes, 0);
  const double step =
      sizes.to > 1 ? (method.source_of(sizes, sizes.to - 1) - start) / static_cast<double>(sizes.to - 1) : 0;
  return detail::resample_axis(x, axis,
                               {sizes.from, sizes.to, start, step, method.mode == "cubic", method.cubic_a,
                                1 / narrowing, method.excludes_outside});
}

Value run_resize(NodeContext& c) {
  const Tensor x = c[0];
  const Method method(c);
  const std::vector<ResizedAxis> all = axes_of(c, method);
  Shape shape;
  for (const ResizedAxis& axis : all) shape.push_back(axis.to);
  if (product(shape) == 0) return zeros(shape, {x.dtype()});
  if (Tensor plain = interpolated(x, method, all); plain.defined()) return plain;
  const bool mixes = method.mode != "nearest";
  Tensor result = mixes && x.dtype() != float64 ? x.to(float32) : x;
  Tensor is_outside;
  for (std::int64_t axis = 0; axis < x.ndim(); ++axis) {
    if (!all[axis].changes()) continue;
    result = resized_along(result, axis, all[axis], method);
    if (!method.crops()) continue;
    std::vector<std::uint8_t> marks(shape[axis]);
    for (std::int64_t i = 0; i < shape[axis]; ++i) {
      const double source = method.source_of(all[axis], i);
      marks[i] = source < 0 || source > static_cast<double>(x.size(axis) - 1) ? 1 : 0;
    }
    const Tensor beyond = along(asarray(marks), axis, x.ndim()) != 0;
    is_outside = is_outside.defined() ? is_outside | beyond : beyond;
  }
  if (is_outside.defined())
    result = where(is_outside, full({}, c.real("extrapolation_value")).to(result.dtype()), result);
  if (mixes && is_integer(x.dtype())) result = clip(round(result), iinfo(x.dtype()).min, iinfo(x.dtype()).max);
  return result.to(x.dtype());
}

constexpr Operator table[]{
    {"Resize", run_resize, 1, 4,
     "antialias axes coordinate_transformation_mode=half_pixel|half_pixel_symmetric|pytorch_half_pixel|align_corners|"
     "asymmetric|tf_half_pixel_for_nn|tf_crop_and_resize cubic_coeff_a exclude_outside extrapolation_value "
     "keep_aspect_ratio_policy=stretch|not_larger|not_smaller mode=nearest|linear|cubic "
     "nearest_mode=round_prefer_floor|round_prefer_ceil|floor|ceil",
     0, 0b1110},
    {"Upsample", run_resize, 1, 2, "mode=nearest|linear|bilinear scales", 0, 0b10},
};

}  // namespace

Operators resize_operators() { return table; }

}  // namespace frit::onnx::importer
