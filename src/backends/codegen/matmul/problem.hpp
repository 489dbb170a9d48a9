#pragma once

#include <functional>

#include "backends/codegen/module.hpp"
#include "backends/codegen/template.hpp"

// Matmul and the three passes of a convolution are all one problem, which several kernels can do. A convolution is an
// implicit GEMM: its factor is the im2col matrix of the image, which is read by index arithmetic and never stored.
namespace frit::codegen {

// What the groups of a grouped matmul divide. Such a problem is always tiled, and has no split-K.
enum class Grouping : std::uint8_t { None, Rows, Sum };

struct Sizes {
  std::int64_t batch, m, n, k;
  std::int64_t plane = 0;  // If not 0, columns run over images with this many pixels.
  bool columns_are_taps = false;
  Grouping grouping = Grouping::None;  // With groups in the sum, they are the batch, and `k` is their mean size.
  std::int64_t groups = 0;

  // Each group of rows starts a new tile.
  [[nodiscard]] std::int64_t tiles_high(std::int64_t height) const {
    return ceil_div(m, height) + (grouping == Grouping::Rows ? groups : 0);
  }
  [[nodiscard]] bool has_whole_steps(std::int64_t depth) const {
    return k > 0 && k % depth == 0 && grouping != Grouping::Sum;
  }
};

// One side of the product. Its outer axis is that of the result's rows or columns, and its inner one that of the sum.
struct Factor {
  kernel::Operand operand;  // Its first strides are those of `batch`.
  Shape batch;
  std::function<void(Module&, Template&)> describe;  // Sets the variables of its kind in factor.wgsl.
  bool along_k = false;                              // Its elements lie closer along the inner axis.
  int lanes = 1;                                     // So many along that axis are one aligned vector: 1, 4 or 8.
  bool is_padded = false;                            // Some elements are zeros that lie nowhere.

  // Declares `outer_SIDE`, `inner_SIDE`, `is_inside_SIDE` and `position_SIDE`, and returns the variables for them.
  Template declare(Module& module, std::string_view side) const;
};

// The pixels of a channels-last result that lie a stride apart, from `first` on. They are the rows of a problem.
struct Phase {
  Shape image, pixels;
  kernel::Window::Pair stride, first;
};

struct Problem {
  Sizes sizes;
  Factor a, b;
  // If there is one, these take the place of `b`.
  const kernel::QuantizedMatmul* quantized = nullptr;
  std::span<const kernel::Operand> inputs = {};  // Of a quantized or a grouped matmul.
  std::optional<Phase> phase = {};               // Its sum may be empty.
};

Problem problem_of(const kernel::Matmul& op, const kernel::AnchorOp& anchor);
Problem problem_of(const kernel::GroupedMatmul& op, const kernel::AnchorOp& anchor);
Problem problem_of(const kernel::QuantizedMatmul& op, const kernel::AnchorOp& anchor);
Problem problem_of(const kernel::Convolution& op, const kernel::AnchorOp& anchor, const Target& target);

// Most taps of a strided input gradient meet no pixel. This is one problem for each pixel within a stride, with only
// the taps that do. Empty for other convolutions.
std::vector<Problem> phases_of(const kernel::Convolution& op, const kernel::AnchorOp& anchor, const Target& target);

// The variables with which a kernel reads quantized weights, `lanes` of their rows at a time.
Template describe_quantized(Module& module, const Problem& problem, int lanes);
// Only how to read the weights, which it declares if need be.
Template describe_quantized(Module& module, const kernel::QuantizedMatmul& op, std::span<const kernel::Operand> inputs,
                            int lanes);

// Sets the variables with which place_tile.wgsl finds a tile's group, if there are `ends`.
void describe_groups(Module& module, Template& variables, const Sizes& sizes, const kernel::Operand* ends);

// Where a kernel's sums go: through the launch's program or, in `parts` for split-K, to the workspace.
class Results {
 public:
  // Declares `result_position` and `deliver`, which takes up to `most_lanes` neighbours.
  Results(Module& module, const Problem& problem, const kernel::Launch& launch, const Target& target,
          std::int64_t parts, int most_lanes);

  // The problem's sizes, and `LANES` for those that `deliver` takes.
  Template& variables() { return variables_; }
  [[nodiscard]] int lanes() const { return lanes_; }
  // `kernel`, and the one that adds up the parts.
  [[nodiscard]] Kernels finish(Kernel kernel) const;

 private:
  const kernel::Launch& launch_;
  const Target& target_;
  DType dtype_;
  std::int64_t parts_;
  int lanes_ = 1;
  std::int64_t workspace_bytes_ = 0;
  Template variables_;
};

// With a sum for each of a thread's results. It takes any problem.
Kernels multiply_by_threads(const Problem& problem, const kernel::Launch& launch, const Target& target);
// Whether that kernel would have tiles. Otherwise each thread reads its own factors.
bool suits_tiles(const Sizes& sizes, const Target& target);

// None if the device's cooperative matrices do not take the problem, or would be slower.
std::optional<Kernels> multiply_by_matrices(const Problem& problem, const kernel::Launch& launch, const Target& target);

}  // namespace frit::codegen
