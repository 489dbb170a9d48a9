#pragma once

#include <optional>

#include "core/text.hpp"
#include "frit/data.hpp"

namespace frit::train {

// The rest of an epoch's batches, or empty ones if there is no loader.
class Batches {
 public:
  struct Item {
    data::Batch batch;
    std::int64_t examples = 1;  // 0 for a shard's filler.
  };

  Batches(data::DataLoader* loader, const std::optional<data::LoaderState>& start, std::int64_t first) {
    if (loader == nullptr) return;
    if (start) loader->resume({start->seed, start->epoch, first, start->order});
    position_ = loader->begin();
    if (position_->batches() != loader->size()) {
      fail<ValueError>("Trainer: the sampler has drawn ", position_->batches(), " batches, but its length promises ",
                       loader->size());
    }
  }

  Item next() {
    if (!position_) return {};
    Item item{**position_, position_->examples()};
    ++*position_;
    return item;
  }

 private:
  std::optional<data::DataLoader::Iterator> position_;
};

}  // namespace frit::train
