// A factorization goes by panels of a few columns. One workgroup factors a matrix's panel, and then the whole device
// updates the rest. Sizes and strides are arguments, so all panels share a few sources.
#include <bit>

#include "backends/codegen/numerics/dense_kernel.hpp"

namespace frit::codegen {
namespace {

using kernel::DenseKind;
using kernel::DenseProblem;

constexpr std::int64_t widest_panel = 16;
constexpr std::int64_t few_threads = 32;

class Factorization {
 public:
  Factorization(const DenseProblem& problem, const kernel::AnchorOp& anchor, const Target& target)
      : problem_(problem), anchor_(anchor), target_(target) {}

  Kernels generate(DenseKind kind) {
    switch (kind) {
      case DenseKind::Lu: lu(); break;
      case DenseKind::RowOrder: row_order(); break;
      case DenseKind::Triangular: triangular(); break;
      case DenseKind::Cholesky: cholesky(); break;
      case DenseKind::Reflectors: reflectors(); break;
      case DenseKind::Orthogonal: orthogonal(); break;
      default: fail<DeviceError>("no generated kernel does the dense routine ", static_cast<int>(kind));
    }
    return {std::move(list_), target_.workspace_start};
  }

 private:
  [[nodiscard]] DenseKernel kernel() const { return {target_, anchor_.inputs[0].dtype, problem_.is_complex}; }
  [[nodiscard]] std::int64_t parts() const { return problem_.is_complex ? 2 : 1; }
  [[nodiscard]] std::int64_t panel_threads() const { return m_ <= 2 * few_threads ? few_threads : usual_threads; }

  // Tall matrices have narrower panels, which keeps each kernel short.
  [[nodiscard]] std::int64_t panel_width() const {
    const auto turns = [&](std::int64_t width) { return width * (width + 4) * (ceil_div(m_, panel_threads()) + 1); };
    std::int64_t width = widest_panel;
    while (width > 1 && turns(width) > most_loop_turns) width /= 2;
    require_few_turns(turns(width));
    return width;
  }

  void require_few_turns(std::int64_t turns) const {
    if (target_.is_software && turns > most_loop_turns)
      fail<DeviceError>("linalg: a matrix of ", m_, " x ", n_, " is too large for a software GPU; use the CPU");
  }

  // The first result, which starts as a copy of an input.
  const kernel::Operand& copy_of(std::size_t input) {
    list_.push_back(copy_elements(anchor_.inputs[input], anchor_.outputs[0], batch_ * m_ * n_ * parts(), target_));
    return anchor_.outputs[0];
  }

  void add_by_columns(DenseKernel& kernel, std::string_view file, std::int64_t columns) {
    constexpr std::int64_t threads = 64;
    kernel.size("COLUMNS", columns).size("COUNT", batch_ * columns);
    list_.push_back(kernel.finish(file, threads, ceil_div(batch_ * columns, threads)));
  }

  // Solves for the first `width` rows of `b` with the lower triangle of `t`.
  void substitute(const MatrixView& t, const MatrixView& b, std::int64_t width, std::int64_t columns, bool unit) {
    add_by_columns(kernel().reads("t", t).writes("b", b).size("WIDTH", width).size("UNIT", unit ? 1 : 0),
                   "dense_substitute.wgsl", columns);
  }

  struct Extent {
    std::int64_t rows, columns, depth;
    bool lower_only = false;
  };
  // c -= a b.
  void update(const MatrixView& c, const MatrixView& a, const MatrixView& b, const Extent& extent) {
    constexpr std::int64_t tile = 64;
    const auto [rows, columns, depth, lower_only] = extent;
    if (rows == 0 || columns == 0) return;
    if (std::abs(c.down) > std::abs(c.across)) {
      update(c.transposed(), b.transposed(), a.transposed(), {columns, rows, depth});
      return;
    }
    list_.push_back(
        kernel()
            .reads("a", a)
            .reads("b", b)
            .writes("c", c)
            .set("FOUR", 4)
            .size("ROWS", rows)
            .size("COLUMNS", columns)
            .size("DEPTH", depth)
            .size("LOWER_ONLY", lower_only ? 1 : 0)
            .finish("dense_update.wgsl", usual_threads, batch_ * ceil_div(rows, tile) * ceil_div(columns, tile)));
  }

  void lu() {
    const MatrixView a = column_major(copy_of(0), m_, n_);
    const std::int64_t k = problem_.shorter();
    const auto for_panel = [&](std::int64_t start, std::int64_t width) {
      DenseKernel made = kernel();
      made.writes("a", a).size("START", start).size("END", start + width).size("PIVOT_COUNT", k);
      return made;
    };
    for (std::int64_t start = 0, end = 0; start < k; start = end) {
      end = std::min(start + panel_width(), k);
      const std::int64_t width = end - start;
      list_.push_back(for_panel(start, width)
                          .stores("PIVOTS", anchor_.outputs[1])
                          .size("ROWS", m_)
                          .set("ROUNDS", std::countr_zero(static_cast<std::uint64_t>(panel_threads())))
                          .finish("lu_panel.wgsl", panel_threads(), batch_));
      if (width < n_) add_by_columns(for_panel(start, width).loads("PIVOTS", anchor_.outputs[1]), "lu_swap.wgsl", n_);
      if (end == n_) continue;
      substitute(a.from(start, start), a.from(start, end), width, n_ - end, true);
      update(a.from(end, end), a.from(end, start), a.from(start, end), {m_ - end, n_ - end, width});
    }
  }

  void row_order() {
    require_few_turns(n_);
    add_by_columns(kernel()
                       .loads("PIVOTS", anchor_.inputs[0])
                       .stores("ORDER", anchor_.outputs[0])
                       .size("PIVOT_COUNT", n_)
                       .size("INVERSE", problem_.transposed ? 1 : 0),
                   "row_order.wgsl", m_);
  }

  // An upper triangle is a lower one, seen from its other corner.
  void triangular() {
    MatrixView t = problem_.transposed ? column_major(anchor_.inputs[0], m_, m_) : row_major(anchor_.inputs[0], m_, m_);
    MatrixView b = row_major(copy_of(1), m_, n_);
    if (problem_.lower == problem_.transposed) {
      t = t.upside_down(m_).transposed().upside_down(m_).transposed();
      b = b.upside_down(m_);
    }
    for (std::int64_t start = 0, end = 0; start < m_; start = end) {
      end = std::min(start + widest_panel, m_);
      substitute(t.from(start, start), b.from(start, 0), end - start, n_, problem_.unit_diagonal);
      update(b.from(end, 0), t.from(end, start), b.from(start, 0), {m_ - end, n_, end - start});
    }
  }

  void cholesky() {
    const MatrixView a = column_major(copy_of(0), m_, m_);
    for (std::int64_t start = 0, end = 0; start < m_; start = end) {
      end = std::min(start + widest_panel, m_);
      list_.push_back(kernel()
                          .writes("a", a.from(start, start))
                          .stores("INFO", anchor_.outputs[1])
                          .size("START", start)
                          .size("WIDTH", end - start)
                          .finish("cholesky_block.wgsl", widest_panel, batch_));
      if (end == m_) continue;
      const MatrixView panel = a.from(end, start);
      substitute(a.from(start, start), panel.adjoint(), end - start, m_ - end, false);
      update(a.from(end, end), panel, panel.adjoint(), {m_ - end, m_ - end, end - start, true});
    }
    list_.push_back(clear_above_diagonal(problem_, anchor_.outputs[0], target_));
  }

  // For the `width` reflectors in `v`, and the columns in `c`. Both views begin at the row `start`.
  DenseKernel reflecting(const MatrixView& v, const MatrixView& c, std::int64_t start, std::int64_t width) {
    DenseKernel made = kernel();
    made.reads("v", v).writes("c", c).size("ROWS", m_ - start).size("WIDTH", width);
    made.set("THREADS", panel_threads()).set("SIXTEEN", 16).set("SHARE", panel_threads() / 16).include("reflect.wgsl");
    return made;
  }

  void reflect_columns(DenseKernel made, const MatrixView& factors, std::int64_t columns, bool backwards) {
    made.reads("factors", factors).size("COLUMNS", columns).size("BACKWARDS", backwards ? 1 : 0);
    list_.push_back(made.finish("reflect_columns.wgsl", panel_threads(), batch_ * columns));
  }

  void reflectors() {
    const MatrixView a = column_major(copy_of(0), m_, n_);
    const std::int64_t k = problem_.shorter();
    for (std::int64_t start = 0, end = 0; start < k; start = end) {
      end = std::min(start + panel_width(), k);
      const MatrixView panel = a.from(start, start);
      const MatrixView factors = column_major(anchor_.outputs[1], k, 1).from(start, 0);
      list_.push_back(reflecting(panel, panel, start, end - start)
                          .writes("factors", factors)
                          .real("LEAST", anchor_.inputs[0].dtype == float64 ? 0x1p-1022 : 0x1p-126)
                          .finish("qr_panel.wgsl", panel_threads(), batch_));
      if (end < n_)
        reflect_columns(reflecting(panel, a.from(start, end), start, end - start), factors, n_ - end, false);
    }
  }

  // From the last panel to the first, so that what lies above and left of a panel is still the identity's.
  void orthogonal() {
    const std::int64_t k = problem_.depth;
    const MatrixView v = column_major(anchor_.inputs[0], m_, k);
    const MatrixView q = column_major(anchor_.outputs[0], m_, n_);
    list_.push_back(fill_elements(q.operand, batch_ * q.step * parts(), q.step * parts(), (m_ + 1) * parts(), target_));
    for (std::int64_t end = k, start = 0; end > 0; end = start) {
      start = std::max<std::int64_t>(end - panel_width(), 0);
      reflect_columns(reflecting(v.from(start, start), q.from(start, start), start, end - start),
                      column_major(anchor_.inputs[1], k, 1).from(start, 0), n_ - start, true);
    }
  }

  const DenseProblem& problem_;
  const kernel::AnchorOp& anchor_;
  const Target& target_;
  std::int64_t batch_ = problem_.batch, m_ = problem_.rows, n_ = problem_.columns;
  std::vector<Kernel> list_;
};

}  // namespace

Kernels generate_dense(const kernel::Routine& op, const kernel::AnchorOp& anchor, const Target& target) {
  const auto kind = static_cast<DenseKind>(op.kind);
  const DenseProblem problem = DenseProblem::of(op);
  if (kind == DenseKind::Jacobi) return generate_jacobi(problem, anchor, target);
  return Factorization(problem, anchor, target).generate(kind);
}

}  // namespace frit::codegen
