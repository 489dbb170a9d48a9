#include "ops/window.hpp"

namespace frit::ops {

using kernel::Window;

namespace {

constexpr std::array fields{&Window::size, &Window::stride, &Window::dilation, &Window::pad_before, &Window::pad_after};
constexpr std::array field_names{"window", "stride", "dilation", "padding", "padding"};

}  // namespace

void check_images(std::string_view op, const Tensor& x) {
  require_floating(op, x);
  if (x.ndim() != 3 && x.ndim() != 4)
    fail<ShapeError>(op, ": needs images [N, C, H, W] or [C, H, W], not shape ", x.shape());
  if (x.size(-1) == 0 || x.size(-2) == 0 || x.size(-1) * x.size(-2) > INT32_MAX) {
    fail<ShapeError>(op, ": an image needs between 1 and 2^31 - 1 pixels, not shape ", x.shape());
  }
}

void check_window(std::string_view op, const Window& window) {
  constexpr std::int64_t most = 1 << 30;
  for (std::size_t i = 0; i < fields.size(); ++i) {
    const std::int64_t least = fields[i] == &Window::pad_before || fields[i] == &Window::pad_after ? 0 : 1;
    for (const std::int64_t value : window.*fields[i]) {
      if (value < least || value > most)
        fail<ValueError>(op, ": ", field_names[i], " ", value, " is not between ", least, " and 2^30");
    }
  }
}

Shape slid_shape(std::string_view op, const Shape& images, const Window& window) {
  Shape shape = images;
  for (std::size_t i = 0; i < 2; ++i) {
    const std::int64_t room = images[2 + i] + window.pad_before[i] + window.pad_after[i] - window.span(i);
    if (room < 0) {
      fail<ShapeError>(op, ": a window that spans ", Shape{window.span(0), window.span(1)},
                       " does not fit images of shape ", images, "; add padding");
    }
    shape[2 + i] = room / window.stride[i] + 1;
  }
  check_shape(op, shape);
  return shape;
}

Shape to_attributes(const Window& window) {
  Shape attributes;
  for (const auto field : fields) attributes.append((window.*field).begin(), (window.*field).end());
  return attributes;
}

Window window_of(const graph::Attributes& attributes) {
  Window window;
  for (std::size_t i = 0; i < fields.size(); ++i) window.*fields[i] = {attributes[2 * i], attributes[2 * i + 1]};
  return window;
}

}  // namespace frit::ops
