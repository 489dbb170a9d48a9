// Triangular solves. A row's level is one more than that of the last row that it needs, so a GPU can solve a whole
// level at once. One workgroup walks through narrow levels, and a wide one gets a kernel of its own.
#include <algorithm>
#include <bit>

#include "core/settings.hpp"
#include "ops/recording/axes.hpp"
#include "ops/recording/routine.hpp"
#include "sparse/primitives.hpp"

namespace frit::sparse {
namespace {

using kernel::TriangularSchedule;

constexpr ops::RoutineOp solve_op("sparse.solve_triangular", kernel::Routine::Family::Sparse,
                                  kernel::SparseKind::Triangular);

struct Row {
  std::int32_t number, begin, end, diagonal;

  // The logarithm of the threads that share it.
  [[nodiscard]] std::int32_t rounds() const {
    constexpr std::int64_t terms_per_thread = 8;
    const std::int64_t threads = std::min(ceil_div(end - begin, terms_per_thread), TriangularSchedule::most_sharing);
    return std::countr_zero(std::bit_ceil(static_cast<std::uint64_t>(threads)));
  }
};

class ScheduleWriter {
 public:
  void add_level(std::span<Row> level) {
    // Lavapipe ends a kernel's loops after 65,535 turns in all, and other drivers end a kernel that runs for long.
    constexpr std::int64_t most_turns = 1 << 15;
    constexpr std::int64_t most_narrow_steps = 3;
    if (!std::ranges::is_sorted(level, {}, &Row::rounds)) std::ranges::stable_sort(level, {}, &Row::rounds);
    const std::int64_t first = step_count();
    std::int64_t turns = 0;
    while (!level.empty()) turns += add_step(level);
    const std::int64_t steps = step_count() - first;
    if (steps > most_narrow_steps) {
      stages_.insert(stages_.end(), {first, steps, 1});
      turns_ = most_turns;
    } else if (stages_.empty() || turns_ + turns > most_turns) {
      stages_.insert(stages_.end(), {first, 1, steps});
      turns_ = turns;
    } else {
      stages_.back() += steps;
      turns_ += turns;
    }
  }

  TriangularAnalysis finish() {
    steps_.push_back(static_cast<std::int32_t>(rows_.size() / 4));
    return {IndexList({rows_, steps_}), Shape(stages_.begin(), stages_.end())};
  }

 private:
  [[nodiscard]] std::int64_t step_count() const { return std::ssize(steps_) / 2; }

  // Takes rows from the front of `level`. Returns how often the kernel's loops may turn for them.
  std::int64_t add_step(std::span<Row>& level) {
    const std::int32_t rounds = level[0].rounds();
    steps_.insert(steps_.end(), {static_cast<std::int32_t>(rows_.size() / 4), rounds});
    std::int64_t threads = 0;
    std::int32_t longest = 0;
    for (; !level.empty() && level[0].rounds() == rounds && threads < TriangularSchedule::step_threads;
         level = level.subspan(1), threads += std::int64_t{1} << rounds) {
      rows_.insert(rows_.end(), {level[0].number, level[0].begin, level[0].end, level[0].diagonal});
      longest = std::max(longest, level[0].end - level[0].begin);
    }
    return 2 + ceil_div(threads, TriangularSchedule::most_sharing) * ((longest >> rounds) + rounds + 4);
  }

  Positions rows_, steps_;
  std::vector<std::int64_t> stages_;
  std::int64_t turns_ = 0;
};

TriangularAnalysis analyse(const Pattern& pattern, bool lower) {
  const auto size = static_cast<std::int32_t>(pattern.rows());
  std::vector<Row> rows(size);
  Positions levels(size);
  for (std::int32_t i = 0; i < size; ++i) {
    const std::int32_t row = lower ? i : size - 1 - i;
    const std::int32_t diagonal = pattern.find(row, row);
    rows[row] = lower ? Row{row, pattern.starts()[row], diagonal, diagonal}
                      : Row{row, pattern.find(row, row + 1), pattern.starts()[row + 1], diagonal};
    for (std::int32_t k = rows[row].begin; k < rows[row].end; ++k)
      levels[row] = std::max(levels[row], levels[pattern.indices()[k]] + 1);
  }
  const Positions starts = key_starts(levels, std::ranges::max(levels) + 1);
  std::vector<Row> ordered;
  ordered.reserve(size);
  for (const std::int32_t row : sorting_order(levels, starts)) ordered.push_back(rows[row]);
  ScheduleWriter writer;
  for (std::size_t level = 0; level + 1 < starts.size(); ++level)
    writer.add_level(std::span(ordered).subspan(starts[level], starts[level + 1] - starts[level]));
  return writer.finish();
}

// Which entries a solve reads.
Tensor triangle_mask(const Pattern& pattern, const TriangularOptions& options, Device device) {
  const Tensor offsets = pattern.indices(device) - pattern.entry_rows().on(device);
  return (options.lower ? -offsets : offsets) >= (options.unit_diagonal ? 1 : 0);
}

void check_numbers(const Pattern& pattern, const Tensor& values, const Tensor& b, const TriangularOptions& options) {
  const Device device = values.device();
  const Tensor on_diagonal = pattern.indices(device) == pattern.entry_rows().on(device);
  const Tensor bad = triangle_mask(pattern, options, device) & (~isfinite(values) | (on_diagonal & (values == 0)));
  const std::vector<bool> faults = stack({any(bad), ~all(isfinite(b))}).to_vector<bool>();
  if (faults[0]) {
    const auto entry = argmax(bad.to(int32)).item<std::int64_t>();
    const std::int32_t row = pattern.entry_rows().host()[entry];
    if (isfinite(values[entry]).item<bool>())
      fail<LinAlgError>(solve_op.name, ": the matrix is singular: its diagonal is zero in row ", row);
    fail<LinAlgError>(solve_op.name, ": the entry at (", row, ", ", pattern.indices()[entry], ") is not finite");
  }
  if (faults[1]) fail<LinAlgError>(solve_op.name, ": the right-hand side is not finite");
}

Tensor record(const Pattern& pattern, const Tensor& values, const Tensor& b, const TriangularOptions& options) {
  if (pattern.entries() == 0 || b.numel() == 0) return b.detach() * 1;
  kernel::TriangularProblem problem{pattern.rows(), options.lower, options.unit_diagonal, is_complex(values.dtype())};
  Tensors inputs{pattern.structure(b.device()), values, b};
  if (kernel::holds_for_a_target(b.device(),
                                 [](const kernel::Features& target) { return !target.walks_sparse_rows; })) {
    const TriangularAnalysis& analysis = pattern.triangular_analysis(options.lower);
    inputs.push_back(analysis.schedule.on(b.device()));
    problem.stages = analysis.stages;
  }
  return solve_op(inputs, {{b.shape(), b.dtype()}}, problem.options())[0];
}

// `b` has the dtype of the values, or is the complex one that goes with it.
Tensor solve(const PatternRef& pattern, const Tensor& values, const Tensor& b, const TriangularOptions& options) {
  const Tensor x = record(*pattern, values, b, options);
  return autograd::differentiable(
      solve_op.name, x, {values, b}, {values, autograd::if_needed_by(values, x)},
      [pattern, options](const autograd::Backward& backward) {
        if (backward.memo.empty()) {
          backward.memo.push_back(solve(pattern->transposed(), conj(transposed_values(pattern, backward.saved[0])),
                                        backward.grad, {!options.lower, options.unit_diagonal}));
        }
        if (backward.input == 1) return backward.memo[0];
        const Tensor all = sampled_product(pattern, backward.memo[0], backward.saved[1]);
        return where(triangle_mask(*pattern, options, all.device()),
                     is_complex(backward.saved[0].dtype()) ? -all : -real(all), 0);
      });
}

}  // namespace

const TriangularAnalysis& Pattern::triangular_analysis(bool lower) const {
  return triangular_analyses_[lower ? 0 : 1].get([&] { return analyse(*this, lower); });
}

Tensor solve_triangular(const Matrix& a, const Tensor& b, const TriangularOptions& options) {
  if (a.shape()[0] != a.shape()[1]) fail<ShapeError>(solve_op.name, ": needs a square matrix, not shape ", a.shape());
  check_rows(solve_op.name, b, a.shape()[0], "the right-hand side");
  if (a.device() != b.device())
    fail<DeviceError>(solve_op.name, ": tensors are on ", a.device(), " and ", b.device(),
                      "; move one with to(device)");
  const Matrix rows = a.to(Format::Csr);
  const PatternRef& pattern = pattern_of(rows);
  if (!options.unit_diagonal && pattern->first_missing_diagonal() >= 0)
    fail<LinAlgError>(solve_op.name, ": the matrix is singular: its diagonal has no entry in row ",
                      pattern->first_missing_diagonal());
  if (options.check) check_numbers(*pattern, rows.values().detach(), b.detach(), options);
  const DType dtype = result_type(a.dtype(), b.dtype());
  const DType wide = working_dtype(dtype);
  const Tensor values = rows.values().to(is_complex(a.dtype()) ? wide : component(wide));
  return rows_back(solve(pattern, values, rows_first(b).to(wide), options)).to(dtype);
}

}  // namespace frit::sparse
