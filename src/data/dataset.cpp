#include "data/dataset.hpp"

#include "core/text.hpp"
#include "frit/data.hpp"

namespace frit::data {

void check_index(std::string_view dataset, std::int64_t index, std::int64_t size) {
  if (index < 0 || index >= size) fail<IndexError>(dataset, ": there is no example ", index, " among ", size);
}

// SplitMix64, started from the scrambled seed so that nearby seeds share nothing.
std::uint64_t mix(std::uint64_t seed, std::uint64_t counter) {
  const auto scramble = [](std::uint64_t bits) {
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
    return bits ^ bits >> 31;
  };
  return scramble(scramble(seed) + (counter + 1) * 0x9E3779B97F4A7C15);
}

Batch Dataset::collate_extras(const std::vector<Example>& /*examples*/) const {
  fail<ValueError>("DataLoader: examples with an extra cannot be stacked; give the loader a collate function");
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

Batch Subset::collate_extras(const std::vector<Example>& examples) const { return dataset_->collate_extras(examples); }

}  // namespace frit::data
