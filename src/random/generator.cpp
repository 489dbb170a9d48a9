#include "random/generator.hpp"

#include <mutex>

#include "autograd/capture.hpp"
#include "frit/random.hpp"

namespace frit {
namespace random {
namespace {

thread_local const Generator* chosen = nullptr;
thread_local const Generator* stand_in = nullptr;

ops::RandomKey key_of(Generator::State state) { return ops::DropoutDraws::adapted({state.seed, state.draws}); }

}  // namespace

struct Generator::Shared {
  State state;
  std::uint64_t made_in = autograd::capture_number();
  std::mutex mutex;

  // What `generator` stands for on this thread.
  static Shared& of(const Generator& generator) {
    return stand_in != nullptr && generator.shared_ == Generator().shared_ ? *stand_in->shared_ : *generator.shared_;
  }
};

Generator::Generator(std::uint64_t seed) : shared_(std::make_shared<Shared>(State{seed, 0})) {}

Generator::Generator() {
  static const auto* const programs = [] {
    const auto* const made = new Generator(ops::unchosen_seed());  // Threads may still draw at exit.
    made->shared_->made_in = 0;
    return made;
  }();
  shared_ = programs->shared_;
}

struct GeneratorAccess {
  // False while a compiled function is recorded that has not made the generator itself.
  static bool is_local(const Generator& generator) {
    return autograd::Capture::current() == nullptr ||
           Generator::Shared::of(generator).made_in == autograd::capture_number();
  }
};

Generator::State Generator::state() const {
  Shared& shared = Shared::of(*this);
  if (!GeneratorAccess::is_local(*this)) autograd::Capture::refuse("reads the state of a random generator");
  const std::scoped_lock lock(shared.mutex);
  return shared.state;
}

void Generator::set_state(State state) const {
  Shared& shared = Shared::of(*this);
  if (!GeneratorAccess::is_local(*this)) autograd::Capture::refuse("seeds a random generator");
  const std::scoped_lock lock(shared.mutex);
  shared.state = state;
}

Generator::State Generator::next() const {
  Shared& shared = Shared::of(*this);
  if (!GeneratorAccess::is_local(*this)) autograd::Capture::refuse("draws random numbers on the host");
  const std::scoped_lock lock(shared.mutex);
  return {shared.state.seed, shared.state.draws++};
}

ops::RandomKey next_key() {
  autograd::Capture::refuse("draws random numbers on the host");
  return next_node_key();
}

ops::RandomKey next_node_key() {
  return ops::DrawLog::draw([] {
    autograd::Capture* const capture = autograd::Capture::current();
    if (capture == nullptr) return key_of(chosen != nullptr ? chosen->next() : Generator().next());
    const Generator generator = chosen != nullptr ? *chosen : Generator();
    // A function that seeds its own generator draws the same numbers in every call.
    if (GeneratorAccess::is_local(generator))
      return capture->defer_draw([key = key_of(generator.next())] { return key; });
    return capture->defer_draw([generator, is_dropout = ops::DropoutDraws::is_active()] {
      std::optional<ops::DropoutDraws> dropout;
      if (is_dropout) dropout.emplace();
      return key_of(generator.next());
    });
  });
}

UseGenerator::UseGenerator(const Generator& generator) : before_(std::exchange(chosen, &generator)) {}
UseGenerator::~UseGenerator() { chosen = before_; }

StandIn::StandIn(const Generator& generator) : before_(std::exchange(stand_in, &generator)) {}
StandIn::~StandIn() { stand_in = before_; }

}  // namespace random

void manual_seed(std::uint64_t seed) { random::Generator().set_state({seed, 0}); }

}  // namespace frit
