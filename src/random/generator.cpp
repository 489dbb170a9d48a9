#include "random/generator.hpp"

#include <mutex>

#include "frit/random.hpp"

namespace frit {
namespace random {
namespace {

thread_local const Generator* chosen = nullptr;
thread_local const Generator* stand_in = nullptr;

}  // namespace

struct Generator::Shared {
  State state;
  std::mutex mutex;

  // What `generator` stands for on this thread.
  static Shared& of(const Generator& generator) {
    return stand_in != nullptr && generator.shared_ == Generator().shared_ ? *stand_in->shared_ : *generator.shared_;
  }
};

Generator::Generator(std::uint64_t seed) : shared_(std::make_shared<Shared>(State{seed, 0})) {}

Generator::Generator() {
  static const auto* const programs = new Generator(ops::unchosen_seed());  // Threads may still draw at exit.
  shared_ = programs->shared_;
}

Generator::State Generator::state() const {
  Shared& shared = Shared::of(*this);
  const std::scoped_lock lock(shared.mutex);
  return shared.state;
}

void Generator::set_state(State state) const {
  Shared& shared = Shared::of(*this);
  const std::scoped_lock lock(shared.mutex);
  shared.state = state;
}

Generator::State Generator::next() const {
  Shared& shared = Shared::of(*this);
  const std::scoped_lock lock(shared.mutex);
  return {shared.state.seed, shared.state.draws++};
}

ops::RandomKey next_key() {
  return ops::DrawLog::draw([] {
    const Generator::State state = chosen != nullptr ? chosen->next() : Generator().next();
    return ops::DropoutDraws::adapted({state.seed, state.draws});
  });
}

UseGenerator::UseGenerator(const Generator& generator) : before_(std::exchange(chosen, &generator)) {}
UseGenerator::~UseGenerator() { chosen = before_; }

StandIn::StandIn(const Generator& generator) : before_(std::exchange(stand_in, &generator)) {}
StandIn::~StandIn() { stand_in = before_; }

}  // namespace random

void manual_seed(std::uint64_t seed) { random::Generator().set_state({seed, 0}); }

}  // namespace frit
