#include "data/order.hpp"

#include <numeric>

#include "core/text.hpp"
#include "random/generator.hpp"

namespace frit::data {

Engine engine_for(std::uint64_t a, std::uint64_t b) {
  std::seed_seq seeds{a & 0xFFFFFFFF, a >> 32, b & 0xFFFFFFFF, b >> 32};
  return Engine(seeds);
}

Engine next_engine() {
  const ops::RandomKey key = random::next_key();
  return engine_for(key.seed, key.stream);
}

IndexList in_order(std::int64_t count) {
  IndexList indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  return indices;
}

IndexList shuffled(IndexList indices, Engine& engine) {
  for (std::size_t left = indices.size(); left > 1; --left) std::swap(indices[left - 1], indices[engine() % left]);
  return indices;
}

std::int64_t count_batches(std::int64_t examples, std::int64_t batch_size, bool drop_last) {
  if (examples < 0) fail<ValueError>("DataLoader: the number of examples is ", examples);
  return examples / batch_size + (examples % batch_size != 0 && !drop_last ? 1 : 0);
}

}  // namespace frit::data
