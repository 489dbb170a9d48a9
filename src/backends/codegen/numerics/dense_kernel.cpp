#include "backends/codegen/numerics/dense_kernel.hpp"

namespace frit::codegen {

DenseKernel::DenseKernel(const Target& target, DType dtype, bool is_complex)
    : module_(target), dtype_(dtype), is_complex_(is_complex) {
  set("T", type_name(dtype)).set("COMPLEX", is_complex).set("ONE_BARRIER", target.has_one_barrier);
  set("S", is_complex ? text("vec4<", type_name(dtype), ">") : text(type_name(dtype)));
  if (is_floating(dtype)) include("dense_numbers.wgsl");
}

DenseKernel& DenseKernel::declare(std::string_view name, const MatrixView& view, bool written) {
  const std::int64_t parts = is_complex_ ? 2 : 1;
  // Always an argument, so that a view from the corner shares its source with the others.
  const std::string start = text(module_.offset(view.operand.offset), " + ", module_.size(parts * view.first));
  set("NAME", name).set("START", start).set("LOAD", module_.loader(view.operand, 1));
  set("STORE", written ? module_.storer(view.operand, 1) : "");
  size("STEP", parts * view.step).size("DOWN", parts * view.down).size("ACROSS", parts * view.across);
  if (is_complex_) real("SIGN", view.conjugated ? -1 : 1);
  return include("dense_view.wgsl");
}

DenseKernel& DenseKernel::loads(std::string_view name, const kernel::Operand& operand) {
  return set(name, module_.loader(operand, 1)).set(text(name, "_START"), module_.offset(operand.offset));
}

DenseKernel& DenseKernel::stores(std::string_view name, const kernel::Operand& operand) {
  return set(name, module_.storer(operand, 1)).set(text(name, "_START"), module_.offset(operand.offset));
}

DenseKernel& DenseKernel::include(std::string_view file) {
  module_.add(variables_.expand(file));
  return *this;
}

Kernel DenseKernel::finish(std::string_view file, std::int64_t threads, std::int64_t workgroups) {
  set("THREADS", threads).include(file);
  return module_.finish("  work(group, thread);\n", threads, workgroups);
}

Kernel copy_elements(const kernel::Operand& source, const kernel::Operand& result, std::int64_t count,
                     const Target& target) {
  return DenseKernel(target, result.dtype, false)
      .loads("SOURCE", source)
      .stores("RESULT", result)
      .size("COUNT", count)
      .finish("dense_fill.wgsl", usual_threads, ceil_div(count, usual_threads));
}

Kernel fill_elements(const kernel::Operand& result, std::int64_t count, std::int64_t period, std::int64_t spacing,
                     const Target& target) {
  return DenseKernel(target, result.dtype, false)
      .set("SOURCE", "")
      .stores("RESULT", result)
      .size("COUNT", count)
      .size("PERIOD", period)
      .size("SPACING", spacing)
      .finish("dense_fill.wgsl", usual_threads, ceil_div(count, usual_threads));
}

Kernel clear_above_diagonal(const kernel::DenseProblem& problem, const kernel::Operand& result, const Target& target) {
  const std::int64_t count = problem.batch * problem.rows * problem.rows;
  return DenseKernel(target, result.dtype, problem.is_complex)
      .writes("a", column_major(result, problem.rows, problem.rows))
      .size("ROWS", problem.rows)
      .size("COUNT", count)
      .finish("clear_above_diagonal.wgsl", usual_threads, ceil_div(count, usual_threads));
}

}  // namespace frit::codegen
