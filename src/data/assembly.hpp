#pragma once

#include <exception>
#include <mutex>

#include "core/region.hpp"
#include "frit/data.hpp"
#include "ops/runtime/host.hpp"

namespace frit::data {

// Which examples make up an epoch's batches.
struct Schedule {
  std::shared_ptr<const Dataset> dataset;
  std::vector<std::int64_t> order;  // Empty for the dataset's own.
  std::int64_t examples = 0;
  std::int64_t batch_size = 1;
  std::int64_t batches = 0;
  std::uint64_t seed = 0;  // Of this epoch's examples.
  Device device;
  bool has_workers = false;
  int num_shards = 1;
  int shard = 0;

  // The positions that this shard has of a batch. There is always one.
  [[nodiscard]] Span positions(std::int64_t batch) const {
    const std::int64_t first = batch * batch_size;
    const Span own = even_share(std::min(batch_size, examples - first), shard, num_shards);
    return own.size() > 0 ? Span{first + own.begin, first + own.end} : Span{first, first + 1};
  }

  [[nodiscard]] std::int64_t index_at(std::int64_t position) const {
    return order.empty() ? position : order[position];
  }
};

// One batch in the making. Several threads may load its rows at once, and their order changes nothing, not even errors.
class Assembly {
 public:
  Assembly(const Schedule& schedule, std::int64_t batch);

  [[nodiscard]] std::int64_t rows() const { return std::ssize(errors_); }
  // False if it has failed.
  bool load(std::int64_t row) noexcept;
  // Once every row up to the first failure is loaded: checks them, and copies the batch to its device.
  void finish() noexcept;
  [[nodiscard]] Batch result() const;

 private:
  // The inputs or the targets.
  class Column {
   public:
    Column(std::string_view name, std::int64_t rows) : name_(name), kinds_(rows) {}

    void put(std::int64_t row, const Tensor& value, std::int64_t index);
    // Raises if `row` does not stack with the first. The indices are for the message.
    void check(std::int64_t row, std::int64_t index, std::int64_t first_index) const;
    Tensor take(const Schedule& schedule);

   private:
    struct Kind {
      Shape shape;
      DType dtype = float32;

      friend bool operator==(const Kind&, const Kind&) = default;
    };

    std::string_view name_;
    std::vector<Kind> kinds_;
    std::mutex mutex_;
    Kind stacked_kind_;  // That of the row that came first.
    std::optional<ops::Blank> stacked_;
  };

  const Schedule& schedule_;
  std::int64_t first_position_;
  std::vector<std::exception_ptr> errors_;
  Column inputs_;
  Column targets_;
  Batch batch_;
  std::exception_ptr error_;
};

}  // namespace frit::data
