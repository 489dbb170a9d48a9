#pragma once

#include <atomic>
#include <functional>
#include <type_traits>

#include "core/attributes.hpp"
#include "ops/recording/record.hpp"
#include "tracing/attributes.hpp"
#include "tracing/trace.hpp"

// How operations appear in a trace. A node appears by itself, with its attributes; a composed operation appears as its
// nodes, unless it runs through one of the functions below.
namespace frit::ops {

namespace tracer {

inline std::atomic<int> count{0};  // In all threads, so that the usual answer needs no thread-local variable.
bool runs_here();
bool listens_here();

// Whether this thread is in `tracing::trace`.
inline bool is_present() { return count.load(std::memory_order_relaxed) != 0 && runs_here(); }
// Whether, besides, it is not within a call that is traced as one step.
inline bool is_listening() { return count.load(std::memory_order_relaxed) != 0 && listens_here(); }

// Traces a node whose inputs are still the caller's.
void add_node(const graph::Node& call, const Tensors& results);

Tensors add_step(const Op& op, const Tensors& inputs, std::vector<std::int64_t> attributes,
                 const std::vector<Scalar>& scalars, const std::function<Tensors()>& compute);

}  // namespace tracer

// What a trace keeps of a call. The inputs may be undefined.
struct TracedCall {
  template <class Attributes = Shape>
  TracedCall(Tensors tensors, const Attributes& typed = {}, std::vector<Scalar> numbers = {})
      : inputs(std::move(tensors)), scalars(std::move(numbers)) {
    encode_attributes(typed, attributes);
  }

  Tensors inputs;
  std::vector<std::int64_t> attributes;
  std::vector<Scalar> scalars;
};

// Returns `compute()`, which is one tensor, several, or values and indices. A trace shows it as one step `op`, with the
// operands that `describe()` returns. If that returns nothing, it shows the operations that `compute` is made of.
template <class Describe, class Compute>
auto traced(const Op& op, const Describe& describe, const Compute& compute) -> std::decay_t<decltype(compute())> {
  using Result = std::decay_t<decltype(compute())>;
  if (!tracer::is_listening()) [[likely]]
    return compute();
  std::optional<TracedCall> call = describe();
  if (!call) return compute();
  Tensors results = tracer::add_step(op, call->inputs, std::move(call->attributes), call->scalars, [&]() -> Tensors {
    if constexpr (std::same_as<Result, Tensor>) {
      return {compute()};
    } else if constexpr (std::same_as<Result, Tensors>) {
      return compute();
    } else {
      const auto [values, indices] = compute();
      return {values, indices};
    }
  });
  if constexpr (std::same_as<Result, Tensor>) {
    return results[0];
  } else if constexpr (std::same_as<Result, Tensors>) {
    return results;
  } else {
    return {results[0], results[1]};
  }
}

// The same for an operation without attributes.
template <class Compute>
auto traced(const Op& op, TensorList inputs, const Compute& compute) {
  return traced(op, [&] { return TracedCall(Tensors(inputs.begin(), inputs.end())); }, compute);
}

// Returns `compute()`, or in a trace `portable()`: the same result from operations that other formats have.
template <class Portable, class Compute>
auto decomposed_in_traces(const Portable& portable, const Compute& compute) -> std::decay_t<decltype(compute())> {
  if (tracer::is_listening()) [[unlikely]]
    return portable();
  return compute();
}

// Leaves what `compute` does out of the trace, if there is one.
void untraced(const std::function<void()>& compute);

}  // namespace frit::ops
