#include "onnx/operators/windows.hpp"

#include <algorithm>

namespace frit::onnx::importer {

Slides given_slides(const NodeContext& c, const Shape& window) {
  const std::int64_t count = std::ssize(window);
  const Shape strides = sized("strides", c.integers("strides"), count, 1);
  const Shape dilations = sized("dilations", c.integers("dilations"), count, 1);
  const Shape pads = sized("pads", c.word("auto_pad") == "VALID" ? Shape() : c.integers("pads"), 2 * count, 0);
  if (std::ranges::any_of(pads, [](std::int64_t width) { return width < 0; }))
    fail<ValueError>("the pads ", pads, " have a negative one");
  Slides slides;
  for (std::int64_t i = 0; i < count; ++i) {
    product({positive("a window", window[i]), positive("a dilation", dilations[i])});
    slides.push_back({window[i], positive("a stride", strides[i]), dilations[i], pads[i], pads[count + i]});
  }
  return slides;
}

Slides slides_over(const NodeContext& c, const Shape& window, const Shape& lengths) {
  Slides slides = given_slides(c, sized("the window", window, std::ssize(lengths)));
  const std::string_view mode = c.word("auto_pad");
  for (std::size_t i = 0; i < slides.size() && mode.starts_with("SAME"); ++i) {
    Slide& slide = slides[i];
    const std::int64_t reach = (ceil_div(lengths[i], slide.stride) - 1) * slide.stride + slide.span();
    const std::int64_t missing = std::max<std::int64_t>(reach - lengths[i], 0);
    slide.before = mode == "SAME_UPPER" ? missing / 2 : missing - missing / 2;
    slide.after = missing - slide.before;
  }
  return slides;
}

Tensor windows_of(const Tensor& x, const Slides& slides, Scalar filling) {
  std::int64_t axis = x.ndim() - std::ssize(slides);
  std::vector<PadWidth> widths(axis);
  for (const Slide& slide : slides) widths.push_back({slide.before, slide.after});
  Tensor windows = crop_or_pad(x, widths, {.value = filling});
  for (const Slide& slide : slides)
    windows = sliced(unfold(windows, axis++, slide.span(), slide.stride), -1, Slice{.step = slide.dilation});
  return windows;
}

}  // namespace frit::onnx::importer
