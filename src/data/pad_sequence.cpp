#include <algorithm>
#include <cstring>

#include "core/text.hpp"
#include "data/assembly.hpp"
#include "data/loading_scope.hpp"
#include "frit/data.hpp"
#include "frit/ops/creation.hpp"
#include "frit/ops/manipulation.hpp"
#include "kernel/backend.hpp"

namespace frit::data {
namespace {

// Every batch has other lengths, and would need a plan of its own, which takes far longer than these copies.
Tensor pad_on_host(const std::vector<Tensor>& sequences, Shape shape, const PadSequenceOptions& options) {
  const DType dtype = sequences[0].dtype();
  const std::int64_t row_bytes = numel(shape) * item_size(dtype);
  const Tensor padding_row = contiguous(full(shape, options.padding_value, {dtype, Device()}));
  const ops::HostView padding = ops::host_view(padding_row);
  shape.insert(shape.begin(), std::ssize(sequences));
  const ops::Blank padded(shape, dtype);
  for (std::int64_t i = 0; row_bytes > 0 && i < std::ssize(sequences); ++i) {
    std::byte* const row = padded.data + i * row_bytes;
    const std::int64_t bytes = sequences[i].numel() * item_size(dtype);
    std::memcpy(row, padding.first, row_bytes);
    if (bytes > 0) std::memcpy(row + (options.pad_left ? row_bytes - bytes : 0), dense_view(sequences[i]).first, bytes);
  }
  return padded.tensor;
}

Tensor pad_by_operations(const std::vector<Tensor>& sequences, Shape shape, const PadSequenceOptions& options) {
  const std::int64_t longest = shape[0];
  std::vector<Tensor> pieces;
  for (const Tensor& sequence : sequences) {
    shape[0] = longest - sequence.size(0);
    const Tensor padding = full(shape, options.padding_value, {sequence.dtype(), sequence.device()});
    pieces.push_back(options.pad_left ? padding : sequence);
    pieces.push_back(options.pad_left ? sequence : padding);
  }
  shape[0] = longest;
  shape.insert(shape.begin(), std::ssize(sequences));
  return reshape(concat(pieces), shape);
}

}  // namespace

Tensor pad_sequence(const std::vector<Tensor>& sequences, const PadSequenceOptions& options) {
  if (sequences.empty()) fail<ValueError>("pad_sequence: needs at least one sequence");
  const Tensor& first = sequences[0];
  Shape shape = first.shape();
  for (const Tensor& sequence : sequences) {
    if (sequence.ndim() == 0) fail<ShapeError>("pad_sequence: a sequence needs an axis for its length");
    if (sequence.ndim() != first.ndim() || !std::equal(shape.begin() + 1, shape.end(), sequence.shape().begin() + 1))
      fail<ShapeError>("pad_sequence: shapes ", first.shape(), " and ", sequence.shape(),
                       " differ after the first axis");
    if (sequence.dtype() != first.dtype())
      fail<DTypeError>("pad_sequence: the sequences are ", first.dtype(), " and ", sequence.dtype());
    if (sequence.device() != first.device())
      fail<DeviceError>("pad_sequence: the sequences are on ", first.device(), " and ", sequence.device());
    shape[0] = std::max(shape[0], sequence.size(0));
  }
  const bool on_host = LoadingScope::is_active() && !is_grad_enabled() && kernel::is_in_host_memory(first.device());
  const Tensor padded = (on_host ? pad_on_host : pad_by_operations)(sequences, shape, options);
  return options.batch_first ? padded : transpose(padded, 0, 1);
}

}  // namespace frit::data
