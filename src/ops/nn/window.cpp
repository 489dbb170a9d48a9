#include "ops/nn/window.hpp"

#include "frit/ops/manipulation.hpp"

namespace frit::ops {
namespace {

constexpr std::array fields{&Slide::size, &Slide::stride, &Slide::dilation, &Slide::before, &Slide::after};
constexpr std::array field_names{"window", "stride", "dilation", "padding", "padding"};

}  // namespace

void check_signals(std::string_view op, const Tensor& x, std::size_t axes) {
  constexpr std::array kinds{"signals [N, C, L] or [C, L]", "images [N, C, H, W] or [C, H, W]",
                             "volumes [N, C, D, H, W] or [C, D, H, W]"};
  require_floating(op, x);
  const std::size_t rank = x.shape().size();
  if (rank != axes + 1 && rank != axes + 2)
    fail<ShapeError>(op, ": needs ", kinds[axes - 1], ", not shape ", x.shape());
  const std::int64_t pixels = extent(x.shape(), ~(axis_bit(rank - axes) - 1));
  if (pixels == 0 || pixels > INT32_MAX)
    fail<ShapeError>(op, ": a channel needs between 1 and 2^31 - 1 pixels, not shape ", x.shape());
}

void check_slides(std::string_view op, const Slides& slides) {
  constexpr std::int64_t most = 1 << 30;
  for (std::size_t i = 0; i < fields.size(); ++i) {
    const std::int64_t least = fields[i] == &Slide::before || fields[i] == &Slide::after ? 0 : 1;
    for (const Slide& slide : slides) {
      if (const std::int64_t value = slide.*fields[i]; value < least || value > most)
        fail<ValueError>(op, ": ", field_names[i], " ", value, " is not between ", least, " and 2^30");
    }
  }
}

Slides pooling_slides(std::string_view op, const Tensor& x, const Shape& window, const Shape& stride,
                      const Shape& padding, const Shape& dilation, bool ceil_mode) {
  check_signals(op, x, window.size());
  Slides slides;
  for (std::size_t i = 0; i < window.size(); ++i)
    slides.push_back({window[i], stride[i], dilation[i], padding[i], padding[i]});
  check_slides(op, slides);
  std::int64_t axis = -std::ssize(slides);
  for (Slide& slide : slides) {
    if (slide.before > slide.size / 2)
      fail<ValueError>(op, ": padding ", slide.before, " is more than half of the window's ", slide.size);
    // The window that ceil mode adds has to start before the signal ends.
    const std::int64_t end = x.size(axis++) + slide.before;
    const std::int64_t room = end + slide.after - slide.span() + slide.stride - 1;
    const std::int64_t last_start = room / slide.stride * slide.stride;
    if (ceil_mode && room >= 0)
      slide.after = (last_start < end ? last_start : last_start - slide.stride) + slide.span() - end;
  }
  return slides;
}

Shape slid_shape(std::string_view op, const Shape& shape, const Slides& slides) {
  Shape result = shape;
  std::size_t axis = shape.size() - slides.size();
  for (const Slide& slide : slides) {
    if (shape[axis] + slide.before + slide.after < slide.span()) {
      fail<ShapeError>(op, ": a window that spans ", slide.span(), " does not fit axis ", axis, " of shape ", shape,
                       "; add padding");
    }
    result[axis] = slide.places(shape[axis]);
    ++axis;
  }
  check_shape(op, result);
  return result;
}

Tensor as_images(const Tensor& x, std::size_t axes) {
  const Tensor images = axes == 1 ? expand_dims(x, -2) : x;
  return images.ndim() == 3 ? expand_dims(images, 0) : images;
}

kernel::Window window_of(Slides slides) {
  slides.insert(slides.begin(), 2 - slides.size(), Slide());
  const auto both = [&](auto field) { return kernel::Window::Pair{slides[0].*field, slides[1].*field}; };
  return {both(&Slide::size), both(&Slide::stride), both(&Slide::dilation), both(&Slide::before), both(&Slide::after)};
}

}  // namespace frit::ops
