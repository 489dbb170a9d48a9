// frit's own pools serve where they can. The others reduce a view of the windows.
#include <algorithm>

#include "onnx/operators/windows.hpp"

namespace frit::onnx::importer {
namespace {

class Pool {
 public:
  explicit Pool(const NodeContext& c)
      : x(c.ranked(0, 3, 2 + (max_rank - 2) / 2)),
        lengths(part_of(x.shape(), 2)),
        slides(slides_over(c, c.integers("kernel_shape"), lengths)),
        rounds_up(c.flag("ceil_mode") && c.word("auto_pad", "NOTSET") == "NOTSET") {}

  // Whether PyTorch's arguments can say it.
  [[nodiscard]] bool is_plain() const {
    return is_floating(x.dtype()) && slides.size() <= 2 && std::ranges::all_of(slides, [](const Slide& slide) {
             return slide.before == slide.after && slide.before <= slide.size / 2;
           });
  }
  [[nodiscard]] Size2d both(std::int64_t Slide::* field, std::int64_t of_rows) const {
    return {slides.size() == 2 ? slides[0].*field : of_rows, slides.back().*field};
  }
  [[nodiscard]] Tensor images() const { return slides.size() == 2 ? x : expand_dims(x, 2); }
  [[nodiscard]] Tensor from_images(const Tensor& result) const {
    return slides.size() == 2 ? result : squeeze(result, 2);
  }

  // With the padding that ceil mode adds for a last window, which has to start before the input ends.
  [[nodiscard]] Slides rounded() const {
    Slides all = slides;
    for (std::size_t i = 0; i < all.size() && rounds_up; ++i) {
      Slide& slide = all[i];
      const std::int64_t end = lengths[i] + slide.before;
      const std::int64_t room = end + slide.after - slide.span() + slide.stride - 1;
      const std::int64_t last = room / slide.stride * slide.stride;
      if (room >= 0) slide.after = (last < end ? last : last - slide.stride) + slide.span() - end;
    }
    return all;
  }
  [[nodiscard]] Axes window_axes() const {
    Shape axes;
    for (std::int64_t axis = -std::ssize(slides); axis < 0; ++axis) axes.push_back(axis);
    return as_axes(axes);
  }
  [[nodiscard]] Tensor sums(const Tensor& values) const { return sum(windows_of(values, rounded(), 0), window_axes()); }

  Tensor x;
  Shape lengths;
  Slides slides;
  bool rounds_up;
};

Value run_max_pool(NodeContext& c) {
  const Pool pool(c);
  if (pool.is_plain() && !c.wants(1)) {
    return pool.from_images(max_pool2d(
        pool.images(), pool.both(&Slide::size, 1),
        {pool.both(&Slide::stride, 1), pool.both(&Slide::before, 0), pool.both(&Slide::dilation, 1), pool.rounds_up}));
  }
  const Tensor& x = pool.x;
  if (!c.wants(1)) return max(windows_of(x, pool.rounded(), lowest(x.dtype())), pool.window_axes());
  Shape stored = pool.lengths;
  if (c.flag("storage_order")) std::ranges::reverse(stored);
  Tensor places = reshape(arange(numel(stored)), stored);
  if (c.flag("storage_order")) {
    Shape order = axes_in({}, places.ndim());
    std::ranges::reverse(order);
    places = permute_dims(places, order);
  }
  const Tensor values = flatten(windows_of(x, pool.rounded(), lowest(x.dtype())), x.ndim());
  const Tensor sources = broadcast_to(flatten(windows_of(places, pool.rounded(), -1), places.ndim()), values.shape());
  const Tensor largest = max(values, -1, {true});
  const Tensor best = argmax(((values == largest) | isnan(values)) & (sources >= 0), -1, {true});
  const Tensor planes =
      reshape(arange(x.size(0) * x.size(1)), joined(part_of(x.shape(), 0, 2), Shape(stored.size(), 1)));
  c.set(1, squeeze(gather(sources, -1, best), -1) + planes * numel(stored));
  return squeeze(largest, -1);
}

Value run_average_pool(NodeContext& c) {
  const Pool pool(c);
  const bool counts_pads = c.flag("count_include_pad");
  if (pool.is_plain() && pool.slides[0].dilation == 1 && pool.slides.back().dilation == 1) {
    return pool.from_images(
        avg_pool2d(pool.images(), pool.both(&Slide::size, 1),
                   {pool.both(&Slide::stride, 1), pool.both(&Slide::before, 0), pool.rounds_up, counts_pads}));
  }
  // What ceil mode adds never counts.
  Slides over_counted = pool.rounded();
  Shape counted = pool.lengths;
  for (std::size_t i = 0; i < counted.size() && counts_pads; ++i) {
    counted[i] += pool.slides[i].before + pool.slides[i].after;
    over_counted[i].before = 0;
    over_counted[i].after -= pool.slides[i].after;
    if (over_counted[i].after > 0 && over_counted[i].dilation > 1)
      fail<ValueError>("runtimes disagree on count_include_pad for a dilated window that ceil_mode adds");
  }
  const Tensor counts = sum(windows_of(ones(counted), over_counted, 0), pool.window_axes());
  return (pool.sums(wide(pool.x)) / maximum(counts, 1)).to(pool.x.dtype());
}

Value run_lp_pool(NodeContext& c) {
  const Pool pool(c);
  const auto p = static_cast<double>(positive("p", c.integer("p", 2)));
  return pow(pool.sums(pow(abs(wide(pool.x)), p)), 1 / p).to(pool.x.dtype());
}

Axes spatial_axes(const NodeContext& c) { return as_axes(part_of(axes_in({}, c.ranked(0, 2, max_rank).ndim()), 2)); }

Value run_global_lp_pool(NodeContext& c) {
  const auto p = static_cast<double>(positive("p", c.integer("p", 2)));
  return pow(sum(pow(abs(wide(c[0])), p), spatial_axes(c), {true}), 1 / p).to(c.value(0).dtype());
}

Value run_max_unpool(NodeContext& c) {
  const Tensor x = c.ranked(0, 3, max_rank);
  const Slides slides = given_slides(c, sized("kernel_shape", c.integers("kernel_shape"), x.ndim() - 2));
  Shape shape = part_of(x.shape(), 0, 2);
  for (const Slide& slide : slides)
    shape.push_back(product({x.size(std::ssize(shape)), slide.stride}) - slide.stride + slide.size - slide.before -
                    slide.after);
  if (c.has(2)) shape = sized("output_shape", c.read_integers(2), x.ndim());
  return put(zeros(shape, {x.dtype()}), c[1], x);
}

constexpr Operator table[]{
    {"AveragePool", run_average_pool, 1, 1,
     "auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER ceil_mode count_include_pad dilations kernel_shape! pads strides"},
    {"GlobalAveragePool", [](NodeContext& c) -> Value { return mean(c[0], spatial_axes(c), {true}); }},
    {"GlobalLpPool", run_global_lp_pool, 1, 1, "p"},
    {"GlobalMaxPool", [](NodeContext& c) -> Value { return max(c[0], spatial_axes(c), {true}); }},
    {"LpPool", run_lp_pool, 1, 1,
     "auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER ceil_mode dilations kernel_shape! p pads strides"},
    {"MaxPool", run_max_pool, 1, 1,
     "auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER ceil_mode dilations kernel_shape! pads storage_order strides"},
    {"MaxUnpool", run_max_unpool, 2, 3, "kernel_shape! pads strides", 0, 0b100},
};

}  // namespace

Operators pooling_operators() { return table; }

}  // namespace frit::onnx::importer
