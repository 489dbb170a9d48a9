#pragma once

#include <frit/data.hpp>

#include "worker_calls.hpp"

// Python's examples and batches cross over packed in a tuple: two tensors, or one object of any kind.

// An Example or a Batch.
template <class Pair>
nb::tuple packed(const Pair& pair) {
  const auto* const held = std::any_cast<WorkerObject>(&pair.extra);
  if (held != nullptr) return nb::make_tuple(held->get());
  const auto& [first, second] = pair;
  return nb::make_tuple(frit::Tensor(first), frit::Tensor(second));
}

template <class Pair>
Pair unpacked(nb::handle tuple) {
  if (nb::len(tuple) == 1) return {{}, {}, WorkerObject(tuple[0])};
  return {nb::cast<frit::Tensor>(tuple[0]), nb::cast<frit::Tensor>(tuple[1])};
}
