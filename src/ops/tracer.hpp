#pragma once

#include <atomic>
#include <functional>

#include "ops/record.hpp"
#include "tracing/trace.hpp"

// Where operations tell a trace of themselves.
namespace frit::ops {

namespace tracer {
inline std::atomic<int> count{0};  // In all threads, so that the usual answer needs no thread-local variable.
bool runs_here();
bool listens_here();
}  // namespace tracer

// Whether this thread is in `tracing::trace`.
inline bool has_tracer() { return tracer::count.load(std::memory_order_relaxed) != 0 && tracer::runs_here(); }
// Whether, besides, it is not within a call that is traced as one step.
inline bool is_tracing() { return tracer::count.load(std::memory_order_relaxed) != 0 && tracer::listens_here(); }

struct TracedCall {
  std::string_view op;
  Tensors inputs;  // They may be undefined.
  Shape integers = {};
  std::vector<Scalar> scalars = {};
};

// Traces `call` as one step, in place of the operations that `compute` is made of.
Tensors traced_tuple(const TracedCall& call, const std::function<Tensors()>& compute);
Tensor traced(const TracedCall& call, const std::function<Tensor()>& compute);

// Leaves what `compute` does out of the trace, if there is one.
void untraced(const std::function<void()>& compute);

// Traces a node whose inputs are still the caller's.
void trace_node(const graph::Node& call, const Tensors& results);

}  // namespace frit::ops
