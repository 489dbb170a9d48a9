#include "llm/vision/image_batches.hpp"

#include <algorithm>
#include <atomic>
#include <future>

#include "core/text.hpp"
#include "core/utf8.hpp"
#include "frit/autograd.hpp"
#include "frit/ops/creation.hpp"
#include "frit/ops/manipulation.hpp"
#include "frit/runtime.hpp"
#include "frit/settings.hpp"
#include "kernel/backend.hpp"
#include "llm/models/architectures.hpp"
#include "llm/models/load.hpp"

namespace frit::models {
namespace {

Tensors processed(const ImageProcessor& processor, std::span<const Image> images) {
  Tensors results(images.size());
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    for (std::size_t i = next++; i < images.size(); i = next++) results[i] = processor(images[i]);
  };
  std::vector<std::future<void>> others(std::min<std::size_t>(num_threads(), images.size()) - 1);
  for (std::future<void>& other : others) other = std::async(std::launch::async, work);
  work();
  for (std::future<void>& other : others) other.get();
  return results;
}

}  // namespace

bool is_clip(const Config& config) { return &require_kind(config, Kind::Image) == &clip_family; }

ImageBatches::ImageBatches(const std::filesystem::path& folder, const LoadOptions& options)
    : processor_(utf8_name(folder)), device_(options.device.value_or(default_device())), dtype_(options.dtype) {
  const Config config(folder / "config.json");
  if (is_clip(config)) {
    texts_.emplace(ModelFiles(utf8_name(folder), options), options, std::nullopt);
    text_width_ = config.integer("projection_dim", 512);
  } else {
    model_ = load_folder(folder, options);
  }
}

Tensor ImageBatches::run(const std::vector<Image>& images, const ImageOptions& options, std::int64_t width,
                         const std::function<Tensor(const Output&)>& finish) const {
  const std::size_t rows = kernel::capabilities(device_).has_costly_launches ? 32 : 8;
  const NoGrad no_grad;
  Tensors results{zeros({0, width}, {float32, Device()})}, unread;
  // A batch is read only once the next one's files are decoded, so a GPU works meanwhile.
  const auto read = [&] {
    for (const Tensor& batch : std::exchange(unread, {})) results.push_back(batch.to(Device()));
  };
  for (std::size_t first = 0; first < images.size(); first += rows) {
    if (options.on_batch) options.on_batch();
    const Tensors pixels =
        processed(processor_, std::span(images).subspan(first, std::min(rows, images.size() - first)));
    read();
    // A processor that does not crop gives images of several shapes.
    for (auto begin = pixels.begin(), end = begin; begin != pixels.end(); begin = end) {
      end = std::find_if(begin, pixels.end(), [&](const Tensor& image) { return image.shape() != begin->shape(); });
      const Tensor batch = stack(Tensors(begin, end)).to(device_).to(dtype_);
      unread.push_back(finish(model()({.pixel_values = batch})).to(float32));
      eval({unread.back()});
    }
  }
  read();
  return concat(results);
}

Tensor ImageBatches::embed_texts(const std::vector<std::string>& texts, const ImageOptions& options) const {
  if (!texts_) fail<ValueError>(model().architecture(), " takes no texts; only CLIP takes both images and texts");
  return texts_->run(texts_->encode(texts, {}), options.on_batch, text_width_,
                     [](const Output& output, const Tensor&) { return output.text_embeds.to(float32); });
}

}  // namespace frit::models
