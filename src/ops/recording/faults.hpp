#pragma once

#include "frit/tensor.hpp"

// A value that depends on a bad index is invalid, and raises when it is read. These keep state from becoming invalid.
namespace frit::ops {

// For each of their devices, an empty tensor that is invalid if any of `tensors` there is. Some may be undefined.
FRIT_API Tensors witnesses_of(const Tensors& tensors);

// The int64 `x`. If an element is negative it is invalid instead, with `message` as its `ValueError`.
Tensor unless_negative(const Tensor& x, const char* message);

// The same tensors, which are invalid if `other` is. Some may be undefined.
FRIT_API Tensors depending_on(Tensors tensors, const Tensor& other);
inline Tensor depending_on(const Tensor& x, const Tensor& other) { return depending_on(Tensors{x}, other)[0]; }

// A tensor that is invalid if `flag`, which processes have exchanged about their `own` tensors, is not 0.
FRIT_API Tensor unless_failed_remotely(const Tensor& flag, const Tensors& own);

// `before` if `after` or `witness` is invalid, and otherwise `after`. The device decides, so nothing waits for it.
FRIT_API Tensor unless_failed(const Tensor& before, const Tensor& after, const Tensor& witness);

// Notes that this thread has run an update that was skipped if `witnesses` are invalid. Raises the error of a skipped
// update: this one's if it is known by now, and that of the one before the last at the latest.
void report_skipped_updates(Tensors witnesses);

// While one lives, errors about this thread's lookups and scatters name `op`. The outermost counts.
class Indexing {
 public:
  explicit Indexing(const char* op);
  Indexing(const Indexing&) = delete;
  Indexing& operator=(const Indexing&) = delete;
  ~Indexing();

  // Null outside any.
  static const char* current();

 private:
  const char* outer_;
};

}  // namespace frit::ops
