#include <algorithm>
#include <bit>

#include "kernel/launch.hpp"

namespace frit::kernel {
namespace {

template <class... Sizes>
double product(Sizes... sizes) {
  return (static_cast<double>(sizes) * ...);
}

double work_of(const Matmul& op) { return product(numel(op.batch), op.m, op.n, op.k); }
double work_of(const GroupedMatmul& op) { return product(op.m, op.n, op.k); }
double work_of(const QuantizedMatmul& op) { return product(op.m, op.n, op.k); }
double work_of(const Convolution& op) { return product(numel(op.output), op.weight[1], op.weight[2], op.weight[3]); }
double work_of(const MaxPool& op) { return product(numel(op.output), op.window.size[0], op.window.size[1]); }
double work_of(const Attention& op) {
  return product(op.batch, op.heads, op.queries, op.keys, op.size + op.value_size, op.gradient ? 4 : 1);
}
double work_of(const ArgSort& op) {
  return product(op.rows, op.length, std::bit_width(static_cast<std::uint64_t>(op.length)), 64);
}
double work_of(const Routine& op) {
  const bool is_factorization = op.family == Routine::Family::Dense && !op.shapes[0].empty();
  return is_factorization ? product(numel(op.shapes[0]), op.shapes[0].back()) : 0;
}
double work_of(const auto&) { return 0; }  // Its memory traffic has to do.

}  // namespace

double estimated_work(const Launch& launch) {
  constexpr double per_byte = 8;  // A GPU does about so many multiply-adds in the time that it moves a byte.
  double work = product(numel(launch.domain), launch.program.size());
  Launch::for_each_buffer(launch, [&](const Operand& operand, bool) {
    const std::int64_t touched = numel(launch.domain) * static_cast<std::int64_t>(item_size(operand.dtype));
    work += per_byte * static_cast<double>(launch.anchor ? operand.bytes : std::min(operand.bytes, touched));
  });
  return launch.anchor ? work + std::visit([](const auto& op) { return work_of(op); }, launch.anchor->op) : work;
}

}  // namespace frit::kernel
