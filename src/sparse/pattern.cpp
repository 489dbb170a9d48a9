#include "sparse/pattern.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

#include "frit/ops/reduction.hpp"
#include "ops/array/creation.hpp"
#include "ops/runtime/host.hpp"

namespace frit::sparse {

IndexList::IndexList(std::initializer_list<std::span<const std::int32_t>> parts) {
  std::int64_t size = 0;
  for (const auto& part : parts) size += std::ssize(part);
  const ops::Blank blank({size}, int32);
  auto* next = reinterpret_cast<std::int32_t*>(blank.data);
  host_ = {next, static_cast<std::size_t>(size)};
  for (const auto& part : parts) next = std::ranges::copy(part, next).out;
  copies_->tensors.push_back(blank.tensor);
}

Tensor IndexList::on(Device device) const {
  const std::scoped_lock lock(copies_->mutex);
  Tensors& tensors = copies_->tensors;
  const auto found = std::ranges::find(tensors, device, &Tensor::device);
  if (found != tensors.end()) return *found;
  return tensors.emplace_back(ops::upload(host_.data(), {std::ssize(host_)}, int32, device));
}

void check_capacity(std::string_view op, std::int64_t lines, std::int64_t entries) {
  if (lines >= INT32_MAX || entries >= INT32_MAX - lines) {
    fail<ShapeError>(op, ": ", lines, " rows or columns with ", entries,
                     " entries are too many for a sparse matrix; together they must stay below 2^31");
  }
}

Positions key_starts(std::span<const std::int32_t> keys, std::int64_t count) {
  Positions starts(count + 1);
  for (const std::int32_t key : keys) ++starts[key + 1];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  return starts;
}

Positions sorting_order(std::span<const std::int32_t> keys, Positions starts) {
  Positions order(keys.size());
  for (std::int32_t k = 0; k < std::ssize(keys); ++k) order[starts[keys[k]]++] = k;
  return order;
}

Pattern::Pattern(std::int64_t columns, const Positions& starts, const Positions& indices)
    : columns_(columns),
      layout_{.rows = std::ssize(starts) - 1, .entries = std::ssize(indices)},
      structure_(lay_out(starts, indices)) {}

// A piece is a few usual rows long, so that an even pattern has none.
IndexList Pattern::lay_out(const Positions& starts, const Positions& indices) {
  const auto usual = static_cast<std::uint64_t>(entries() / std::max<std::int64_t>(rows(), 1));
  const auto length = static_cast<std::int32_t>(std::clamp<std::uint64_t>(4 * std::bit_floor(usual), 64, 4096));
  Positions pieces;
  Positions long_rows;
  for (std::int32_t row = 0; row < rows(); ++row) {
    const std::int32_t end = starts[row + 1];
    longest_row_ = std::max<std::int64_t>(longest_row_, end - starts[row]);
    if (end - starts[row] <= length) continue;
    long_rows.insert(long_rows.end(), {row, static_cast<std::int32_t>(pieces.size() / 2)});
    for (std::int32_t k = starts[row]; k < end; k = pieces.back())
      pieces.insert(pieces.end(), {k, k + std::min(length, end - k)});
    long_rows.push_back(static_cast<std::int32_t>(pieces.size() / 2));
  }
  layout_.piece_length = length;
  layout_.pieces = std::ssize(pieces) / 2;
  layout_.long_rows = std::ssize(long_rows) / 3;
  return IndexList({starts, indices, pieces, long_rows});
}

std::int32_t Pattern::find(std::int64_t row, std::int64_t column) const {
  const std::int32_t* const all = indices().data();
  return static_cast<std::int32_t>(std::lower_bound(all + starts()[row], all + starts()[row + 1], column) - all);
}

std::int32_t Pattern::entry_at(std::int64_t row, std::int64_t column) const {
  const std::int32_t entry = find(row, column);
  return entry < starts()[row + 1] && indices()[entry] == column ? entry : -1;
}

Tensor Pattern::row_lengths(Device device) const { return diff(starts(device)); }

const IndexList& Pattern::entry_rows() const {
  return entry_rows_.get([&] {
    Positions all(entries());
    for (std::int32_t row = 0; row < rows(); ++row)
      std::fill(all.begin() + starts()[row], all.begin() + starts()[row + 1], row);
    return IndexList(all);
  });
}

PatternRef Pattern::transposed() const {
  if (PatternRef original = transpose_of_.lock()) return original;
  return transposed_.get([&] {
    const Positions column_starts = key_starts(indices(), columns_);
    Positions next = column_starts;
    Positions found(entries());
    for (std::int32_t row = 0; row < rows(); ++row) {
      for (std::int32_t k = starts()[row]; k < starts()[row + 1]; ++k) found[next[indices()[k]]++] = row;
    }
    const auto made = std::make_shared<Pattern>(rows(), column_starts, found);
    made->transpose_of_ = weak_from_this();
    return PatternRef(made);
  });
}

const IndexList& Pattern::transposing_order() const {
  return transposing_order_.get([&] { return IndexList(sorting_order(indices(), key_starts(indices(), columns_))); });
}

std::int64_t Pattern::first_missing_diagonal() const {
  return first_missing_diagonal_.get([&]() -> std::int64_t {
    for (std::int64_t row = 0; row < rows(); ++row) {
      if (entry_at(row, row) < 0) return row;
    }
    return -1;
  });
}

}  // namespace frit::sparse
