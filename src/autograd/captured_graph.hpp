#pragma once

#include <optional>
#include <span>
#include <vector>

#include "autograd/capture.hpp"

namespace frit::autograd {

// The captured nodes that lead from some tensors to others, to be recorded again as one node.
class CapturedGraph {
 public:
  CapturedGraph() = default;
  // Either list may have undefined tensors. It refuses a result that depends on a placeholder which is not `given`.
  CapturedGraph(const Capture& capture, std::span<const Tensor> given, std::span<const Tensor> results);

  // The results for other given tensors and keys, outside the tape.
  [[nodiscard]] Tensors call(std::span<const Tensor> given, std::span<const ops::RandomKey> keys) const;

 private:
  struct Result {
    enum class Source : std::uint8_t { None, Given, Constant, Part };

    Source source = Source::None;
    std::size_t index = 0;
    std::optional<graph::Layout> view = {};
  };

  Tensor handle_;
  std::vector<std::size_t> operands_;  // The given tensors that it reads.
  Tensors constant_operands_;          // They come after those.
  std::vector<ops::Record::Part> parts_;
  std::vector<Result> results_;
  Tensors constant_results_;
};

}  // namespace frit::autograd
