#pragma once

#include <array>

#include "ops/shortcuts/reader.hpp"
#include "plan/shortcuts.hpp"

// Keys and values whose heads have been repeated, to give one to each head of the queries.
namespace frit::ops {

// Keys or values of so many heads, without the repeats, if each run of `repeats` heads shows the same elements.
std::optional<Region> without_repeats(TraceReader& reader, const Region& region, Shape shape, std::int64_t repeats,
                                      DType dtype);

// The gradient of a repeat is a sum over the runs of heads, which grouped-query attention has already made.
struct SumOfRepeats {
  // If that is all that reads the `gradient`, whose heads lie `head_stride` apart.
  static std::optional<SumOfRepeats> of(TraceReader& reader, int gradient, std::int64_t repeats,
                                        std::int64_t head_stride);

  int entry;
  graph::Layout layout;  // Over the grouped gradient, with its axes in the same order.
};

// For a pass of flash attention. False if it has no repeated heads that can be spared.
bool group_heads(TraceReader& reader, int attention, plan::Shortcuts& shortcuts,
                 const std::shared_ptr<std::map<int, Value>>& converted);

}  // namespace frit::ops
