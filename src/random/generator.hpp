#pragma once

#include "frit/distributions.hpp"
#include "ops/recording/draws.hpp"

namespace frit::random {

// Each call takes the next stream of this thread's generator.
ops::RandomKey next_key();
// Likewise, for a key that only nodes hold, as their first two scalars. A compiled function can replace those.
ops::RandomKey next_node_key();

// While one lives, this thread draws from `generator`.
class UseGenerator {
 public:
  explicit UseGenerator(const Generator& generator);
  UseGenerator(const UseGenerator&) = delete;
  UseGenerator& operator=(const UseGenerator&) = delete;
  ~UseGenerator();

 private:
  const Generator* before_;
};

// While one lives, `generator` takes the place of the program's own on this thread.
class StandIn {
 public:
  explicit StandIn(const Generator& generator);
  StandIn(const StandIn&) = delete;
  StandIn& operator=(const StandIn&) = delete;
  ~StandIn();

 private:
  const Generator* before_;
};

}  // namespace frit::random
