#include "plan/steps.hpp"

#include <algorithm>

namespace frit::plan {

void link_readers(Steps& lowered) {
  for (Storage& storage : lowered.storages) storage.readers.clear();
  for (auto index = static_cast<int>(lowered.steps.size()); index-- > 0;) {
    Step& step = lowered.steps[index];
    const bool needed = std::ranges::any_of(step.outputs, [&](const Value& output) {
      const Storage& storage = lowered.storages[output.id];
      return storage.held || storage.kept || !storage.readers.empty();
    });
    if (!needed) step = {.opens_phase = step.opens_phase};
    if (step.partial) lowered.storages[step.outputs[0].id].readers.push_back(index);
    for (const Value& input : step.inputs) {
      if (input.source == Value::Source::Storage) lowered.storages[input.id].readers.push_back(index);
    }
  }
}

}  // namespace frit::plan
