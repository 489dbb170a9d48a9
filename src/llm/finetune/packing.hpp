#pragma once

#include <vector>

#include "llm/finetune/sequences.hpp"

namespace frit::models {

using Row = std::vector<Sequence>;

// Puts sequences into rows of at most `length` tokens, without splitting any. With `keeps_order` a row ends when the
// next sequence does not fit. Otherwise each, longest first, goes into the fullest row that has room for it.
std::vector<Row> pack(std::vector<Sequence> sequences, std::int64_t length, bool keeps_order);

}  // namespace frit::models
