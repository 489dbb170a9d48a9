#pragma once

#include <exception>
#include <mutex>

#include "data/schedule.hpp"
#include "ops/runtime/host.hpp"

namespace frit::data {

// The elements of `value` on the host, in row-major order.
ops::HostView dense_view(const Tensor& value);

// One batch in the making. Several threads may load its rows at once, and their order changes nothing, not even errors.
class Assembly {
 public:
  Assembly(const Schedule& schedule, std::int64_t batch);

  [[nodiscard]] std::int64_t rows() const { return std::ssize(errors_); }
  // False if it has failed.
  bool load(std::int64_t row) noexcept;
  // Once every row up to the first failure is loaded: joins them, and copies the batch to its device.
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

  [[nodiscard]] bool is_kept(const Example& example) const { return schedule_.collate || example.extra.has_value(); }
  Batch collated();

  const Schedule& schedule_;
  std::int64_t first_position_;
  std::vector<std::exception_ptr> errors_;
  std::vector<Example> kept_;  // For a collate function. All others go straight into the columns.
  Column inputs_;
  Column targets_;
  Batch batch_;
  std::exception_ptr error_;
};

}  // namespace frit::data
