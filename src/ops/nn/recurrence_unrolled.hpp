#pragma once

#include "frit/ops/recurrence.hpp"

namespace frit::ops {

// The recurrence from ordinary operations, which have derivatives of every order and forms in a trace.
detail::RecurrenceResult unrolled(const detail::Recurrence& layer, bool reversed,
                                  const detail::RecurrenceVariant& variant = {});

}  // namespace frit::ops
