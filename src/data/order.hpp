#pragma once

#include <random>

#include "frit/data/samplers.hpp"

namespace frit::data {

using Engine = std::mt19937_64;

Engine engine_for(std::uint64_t a, std::uint64_t b);
// Seeded by the next draw of this thread's generator.
Engine next_engine();

IndexList in_order(std::int64_t count);
// std::shuffle differs between standard libraries, and a seed has to mean the same everywhere.
IndexList shuffled(IndexList indices, Engine& engine);

std::int64_t count_batches(std::int64_t examples, std::int64_t batch_size, bool drop_last);

}  // namespace frit::data
