#pragma once

#include "frit/quant.hpp"
#include "llm/gguf/file.hpp"

namespace frit::llm::gguf {

// Some rows of a tensor, which counts as a matrix with its last axis for columns.
struct Rows {
  std::int64_t first = 0, count = 0;
  // If it is set, the rotary pairs of heads of this size are neighbours in the file, and go to the two halves.
  std::int64_t head_size = 0;
};

// Raises unless frit has the tensor's type, and the file all of its bytes. Returns the dtype if it is not quantized.
std::optional<DType> check_tensor(const File& file, const std::string& name);

// On the CPU. Quantized weights are rearranged, and keep their codes and scales. A vector's rows are its elements.
std::variant<Tensor, quant::QuantizedMatrix> read_tensor(File& file, const std::string& name, const Rows& rows);

}  // namespace frit::llm::gguf
