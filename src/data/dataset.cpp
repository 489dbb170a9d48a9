#include "data/dataset.hpp"

#include "core/text.hpp"
#include "frit/data.hpp"

namespace frit::data {

void check_index(std::string_view dataset, std::int64_t index, std::int64_t size) {
  if (index < 0 || index >= size) fail<IndexError>(dataset, ": there is no example ", index, " among ", size);
}

Example TensorDataset::get(std::int64_t index) const {
  check_index("TensorDataset", index, size());
  return {inputs[index], targets[index]};
}

Subset::Subset(std::shared_ptr<const Dataset> dataset, std::vector<std::int64_t> indices)
    : dataset_(std::move(dataset)), indices_(std::move(indices)) {
  if (!dataset_) fail<ValueError>("Subset: the dataset is null");
  const std::int64_t available = dataset_->size();
  for (const std::int64_t index : indices_) check_index("Subset", index, available);
}

Example Subset::get(std::int64_t index) const {
  check_index("Subset", index, size());
  return dataset_->get(indices_[index]);
}

}  // namespace frit::data
