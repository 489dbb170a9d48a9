#include "autograd/hooks.hpp"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <variant>

#include "autograd/tape.hpp"
#include "frit/ops/manipulation.hpp"
#include "ops/recording/record.hpp"

namespace frit::autograd {
namespace {

std::atomic<bool> has_watchers = false;
std::mutex watchers_mutex;
std::vector<std::weak_ptr<GradientWatcher>> watchers;

}  // namespace

void watch_gradients(const std::shared_ptr<GradientWatcher>& watcher) {
  const std::scoped_lock lock(watchers_mutex);
  std::erase_if(watchers, [](const auto& other) { return other.expired(); });
  watchers.push_back(watcher);
  has_watchers = true;
}

bool& skips_watchers() {
  thread_local bool skips = false;
  return skips;
}

std::vector<std::unique_ptr<GradientWatcher::Pass>> begin_watching() {
  std::vector<std::unique_ptr<GradientWatcher::Pass>> passes;
  if (!has_watchers || skips_watchers()) return passes;
  const std::scoped_lock lock(watchers_mutex);
  for (const auto& weak : watchers) {
    if (const auto watcher = weak.lock()) passes.push_back(watcher->begin());
  }
  return passes;
}

bool is_same(const Tensor& a, const Tensor& b) { return a.is(b) && tape_of(a) == tape_of(b); }

std::optional<Derivation> derivation_of(const Tensor& value, const Tensors& sources) {
  using Conversion = std::variant<graph::Layout, DType>;
  std::vector<Conversion> steps;
  for (const graph::Node* node = ops::node_of(value).get();; node = node->inputs[0].get()) {
    const auto found = std::ranges::find(sources, node, [](const Tensor& each) { return &ops::node_of(each)->base(); });
    if (found != sources.end()) {
      return Derivation{static_cast<std::size_t>(found - sources.begin()), [steps](const Tensor& source) {
                          Tensor x = ops::wrap(graph::NodeRef::share(&ops::node_of(source)->base()));
                          for (const Conversion& step : steps) {
                            const auto* const layout = std::get_if<graph::Layout>(&step);
                            x = layout != nullptr ? ops::wrap(make_view(ops::node_of(x), *layout))
                                                  : x.to(std::get<DType>(step));
                          }
                          return x;
                        }};
    }
    if (node->is(graph::State::View)) {
      steps.insert(steps.begin(), layout_of(*node));
    } else if (node->is(graph::State::Pending) && ops::is_cast(*node)) {
      steps.insert(steps.begin(), node->dtype);
    } else {
      return std::nullopt;
    }
  }
}

}  // namespace frit::autograd
