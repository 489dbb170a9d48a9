#include "random/generator.hpp"

#include <mutex>

#include "frit/random.hpp"

namespace frit {
namespace random {
namespace {

thread_local const Generator* chosen = nullptr;

}  // namespace

struct Generator::Shared {
  State state;
  std::mutex mutex;
};

Generator::Generator(std::uint64_t seed) : shared_(std::make_shared<Shared>(State{seed, 0})) {}

Generator::Generator() {
  static const auto* const programs = new Generator(0);  // Threads may still draw at exit.
  shared_ = programs->shared_;
}

Generator::State Generator::state() const {
  const std::scoped_lock lock(shared_->mutex);
  return shared_->state;
}

void Generator::set_state(State state) const {
  const std::scoped_lock lock(shared_->mutex);
  shared_->state = state;
}

Generator::State Generator::next() const {
  const std::scoped_lock lock(shared_->mutex);
  return {shared_->state.seed, shared_->state.draws++};
}

ops::RandomKey next_key() {
  return ops::DrawLog::draw([] {
    const Generator::State state = chosen != nullptr ? chosen->next() : Generator().next();
    return ops::RandomKey{state.seed, state.draws};
  });
}

UseGenerator::UseGenerator(const Generator& generator) : before_(std::exchange(chosen, &generator)) {}
UseGenerator::~UseGenerator() { chosen = before_; }

}  // namespace random

void manual_seed(std::uint64_t seed) { random::Generator().set_state({seed, 0}); }

}  // namespace frit
