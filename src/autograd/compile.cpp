#include "frit/compile.hpp"

#include "autograd/capture.hpp"
#include "core/lru_cache.hpp"

namespace frit {
namespace {

using detail::Recording;

constexpr std::size_t most_signatures = 64;

// Adds a module's modes and the addresses of its variables to a key.
class ModuleKey final : public nn::MemberVisitor {
 public:
  explicit ModuleKey(std::string& key) : key_(key) {}

  void visit(std::string_view, Parameter& parameter) override { add(parameter); }
  void visit(std::string_view, nn::Buffer& buffer) override { add(buffer); }
  void visit(std::string_view, nn::Module& module) override {
    key_ += module.training() ? 't' : 'e';
    module.visit_members(*this);
  }

 private:
  void add(const Parameter& variable) {
    const auto address = reinterpret_cast<std::uintptr_t>(detail::VariableAccess::variable(variable).get());
    key_.append(reinterpret_cast<const char*>(&address), sizeof(address));
  }

  std::string& key_;
};

// The latest recordings of one signature. They differ in the variables, as when some are frozen and thawed in turn.
class Variants {
 public:
  struct Variant {
    Recording recording;
    std::optional<std::uint64_t> mode_switches;  // If it depends on the modes of modules that the key does not know.
  };
  using List = std::vector<Variant>;

  std::shared_ptr<const List> get() {
    const std::scoped_lock lock(mutex_);
    return list_;
  }

  void add(Variant variant) {
    constexpr std::size_t most = 4;
    const auto longer = std::make_shared<List>(List{std::move(variant)});
    const std::shared_ptr<const List> earlier = get();  // It is destroyed after the lock is gone.
    for (std::size_t i = 0; i < std::min(earlier->size(), most - 1); ++i) longer->push_back((*earlier)[i]);
    const std::scoped_lock lock(mutex_);
    list_ = longer;
  }

 private:
  BriefMutex mutex_;
  std::shared_ptr<const List> list_ = std::make_shared<List>();
};

}  // namespace

struct CompiledFunction::State {
  std::shared_ptr<const Recording::Function> function;
  nn::Module* module;
  LruCache<Variants> cache{most_signatures};
};

CompiledFunction::CompiledFunction(std::function<Tensors(const Tensors&)> function, nn::Module* module)
    : state_(std::make_shared<State>(std::make_shared<const Recording::Function>(std::move(function)), module)) {}

Tensors CompiledFunction::operator()(const Tensors& inputs) const {
  State& state = *state_;
  if (!Recording::is_possible()) return (*state.function)(inputs);
  std::string key = Recording::signature(inputs);
  if (state.module != nullptr) ModuleKey(key).visit("", *state.module);
  std::shared_ptr<Variants> variants = state.cache.find(key);
  if (!variants) state.cache.insert(key, variants = std::make_shared<Variants>());
  const std::uint64_t mode_switches = autograd::mode_switches();
  const std::shared_ptr<const Variants::List> known = variants->get();
  for (const Variants::Variant& variant : *known) {
    if (variant.mode_switches.value_or(mode_switches) != mode_switches) continue;
    if (std::optional<Tensors> results = variant.recording.replay(inputs, state.function)) return *std::move(results);
  }
  const Recording recording(*state.function, inputs);
  const bool has_unknown_modes = state.module == nullptr && recording.calls_modules();
  variants->add({recording, has_unknown_modes ? std::optional(mode_switches) : std::nullopt});
  std::optional<Tensors> results = recording.replay(inputs, state.function);
  return results ? *std::move(results) : (*state.function)(inputs);  // Another thread has changed a variable.
}

Tensor CompiledFunction::operator()(const Tensor& input) const {
  Tensors results = (*this)(Tensors{input});
  if (results.size() != 1) fail<ValueError>("compile: the function has ", results.size(), " results; pass it Tensors");
  return std::move(results[0]);
}

std::function<Tensors(const Tensors&)> detail::of_tensors(std::function<Tensor(const Tensor&)> function) {
  return [each = std::move(function)](const Tensors& inputs) {
    if (inputs.size() != 1) fail<ValueError>("compile: the function takes one tensor, not ", inputs.size());
    return Tensors{each(inputs[0])};
  };
}

}  // namespace frit
