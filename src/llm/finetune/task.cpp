#include "llm/finetune/task.hpp"

#include <numeric>

namespace frit::models {
namespace {

class Numbers final : public data::Dataset {
 public:
  Numbers(std::int64_t first, std::int64_t count) : first_(first), count_(count) {}

  [[nodiscard]] std::int64_t size() const override { return count_; }
  [[nodiscard]] data::Example get(std::int64_t index) const override { return {{}, {}, first_ + index}; }
  [[nodiscard]] data::Batch collate_extras(const std::vector<data::Example>& examples) const override {
    std::vector<std::int64_t> numbers;
    numbers.reserve(examples.size());
    for (const data::Example& example : examples) numbers.push_back(std::any_cast<std::int64_t>(example.extra));
    return {{}, {}, std::move(numbers)};
  }

 private:
  std::int64_t first_, count_;
};

}  // namespace

Split split_examples(std::int64_t count, const FinetuneOptions& options) {
  std::vector<std::int64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  if (options.shuffle) order = data::random_split(numbers_dataset(0, count), {1.0}, options.seed)[0].indices();
  const auto held_out = static_cast<std::int64_t>(options.validation * static_cast<double>(count) + 1e-9);
  const auto border = order.end() - std::min(held_out, count - 1);
  return {{order.begin(), border}, {border, order.end()}};
}

std::shared_ptr<data::Dataset> numbers_dataset(std::int64_t first, std::int64_t count) {
  return std::make_shared<Numbers>(first, count);
}

}  // namespace frit::models
