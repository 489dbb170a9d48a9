#pragma once

#include <optional>

#include "frit/data.hpp"

namespace frit::train {

// The rest of an epoch's batches, or empty ones if there is no loader.
class Batches {
 public:
  struct Item {
    data::Batch batch;
    bool is_filler = false;
  };

  Batches(data::DataLoader* loader, const std::optional<data::LoaderState>& start, std::int64_t first)
      : loader_(loader), number_(first) {
    if (loader == nullptr) return;
    if (start) loader->resume({start->seed, start->epoch, first, start->order});
    position_ = loader->begin();
  }

  Item next() {
    if (!position_) return {};
    Item item{**position_, loader_->is_filler(number_++)};
    ++*position_;
    return item;
  }

 private:
  const data::DataLoader* loader_;
  std::int64_t number_;
  std::optional<data::DataLoader::Iterator> position_;
};

}  // namespace frit::train
