#include "llm/models/text_batches.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

#include "core/shape.hpp"
#include "frit/autograd.hpp"
#include "frit/ops/creation.hpp"
#include "frit/runtime.hpp"
#include "kernel/backend.hpp"
#include "llm/tokenizer/batch.hpp"

namespace frit::models {
namespace {

// Reading results waits for the device, so it is done only after so many batches.
constexpr std::size_t batches_between_reads = 64;

struct Batch {
  std::int64_t first;  // Of the sorted texts.
  std::int64_t rows;
  std::int64_t length;
};

// The next multiple of `step` that has at most three significant bits, so there are four sizes to each doubling.
std::int64_t padded_size(std::int64_t size, std::int64_t step) {
  const auto power = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(size)));
  return round_up(size, std::max(step, power / 4));
}

// `lengths` descend. All batches of one padded length have as many rows, and the last of them is filled up with
// shorter texts.
std::vector<Batch> batches_of(const std::vector<std::int64_t>& lengths, std::int64_t max_length, Device device) {
  // A GPU needs large batches to be busy, and its plans cost more than some padding. A CPU's should fit its caches.
  const bool is_wide = kernel::capabilities(device).has_costly_launches;
  const std::int64_t most_tokens = is_wide ? 16384 : 2048;
  const auto padded_length = [&](std::int64_t length) {
    return std::min(padded_size(std::max<std::int64_t>(length, 1), is_wide ? 8 : 4), max_length);
  };
  std::vector<Batch> batches;
  for (std::int64_t next = 0; next < std::ssize(lengths);) {
    const std::int64_t length = padded_length(lengths[next]);
    std::int64_t end = next;
    while (end < std::ssize(lengths) && padded_length(lengths[end]) == length) ++end;
    const std::int64_t rows = std::min(padded_size(end - next, 1), std::max<std::int64_t>(most_tokens / length, 1));
    for (; next < end; next += rows) batches.push_back({next, rows, length});
  }
  return batches;
}

}  // namespace

TextBatches::TextBatches(const ModelFiles& files, const LoadOptions& options, std::optional<std::int64_t> max_length)
    : tokenizer_(files.tokenizer),
      model_(files.load(options)),
      device_(options.device.value_or(default_device())),
      max_length_(
          std::min(max_length.value_or(tokenizer_.model_max_length().value_or(INT32_MAX)), model_->max_length())) {}

std::vector<llm::Encoding> TextBatches::encode(const std::vector<std::string>& texts,
                                               const std::vector<std::string>& pairs) const {
  const llm::BatchOptions options{
      .text_pairs = pairs, .truncation = llm::Truncation::LongestFirst, .max_length = max_length_};
  return llm::UnpaddedRows(tokenizer_, texts, options).rows;
}

Tensor TextBatches::run(const std::vector<llm::Encoding>& encodings, const std::function<void()>& on_batch,
                        std::int64_t width, const Finish& finish) const {
  const std::int64_t count = std::ssize(encodings);
  std::vector<std::int64_t> order(count), lengths(count);
  std::iota(order.begin(), order.end(), 0);
  const auto length_of = [&](std::int64_t text) { return std::ssize(encodings[text].ids); };
  std::ranges::stable_sort(order, std::greater(), length_of);
  std::ranges::transform(order, lengths.begin(), length_of);

  std::vector<float> results(count * width);
  std::int64_t rows_read = 0;
  Tensors unread;
  const auto read = [&] {
    for (const Tensor& batch : std::exchange(unread, {})) {
      const std::vector<float> values = batch.to_vector<float>();
      for (std::int64_t row = 0; row < batch.size(0) && rows_read < count; ++row)
        std::copy_n(values.begin() + row * width, width, results.begin() + order[rows_read++] * width);
    }
  };
  const NoGrad no_grad;
  for (const Batch& batch : batches_of(lengths, max_length_, device_)) {
    if (on_batch) on_batch();
    std::vector<llm::Encoding> rows(batch.rows);
    for (std::int64_t row = 0; row < batch.rows; ++row)
      rows[row] = encodings[order[std::min(batch.first + row, count - 1)]];
    const auto [ids, mask, types] =
        llm::padded(rows, batch.length, tokenizer_.pad_token_id(), llm::Side::Right, device_);
    unread.push_back(finish((*model_)({ids, mask, types}), mask));
    eval({unread.back()});
    if (unread.size() == batches_between_reads) read();
  }
  read();
  return asarray(results, {count, width}, {.device = Device()});
}

}  // namespace frit::models
