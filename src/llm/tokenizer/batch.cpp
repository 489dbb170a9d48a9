#include "llm/tokenizer/batch.hpp"

#include <algorithm>
#include <future>

#include "frit/ops/creation.hpp"
#include "frit/settings.hpp"

namespace frit::llm {
namespace {

constexpr std::size_t bytes_for_a_thread = 16 << 10;

void keep(Tokens& ids, std::int64_t count, Side side) {
  const std::int64_t extra = std::max<std::int64_t>(std::ssize(ids) - count, 0);
  const auto first = side == Side::Left ? ids.begin() : ids.end() - extra;
  ids.erase(first, first + extra);
}

}  // namespace

bool truncate(std::span<Tokens> texts, std::int64_t room, Truncation strategy, Side side) {
  std::int64_t extra = -room;
  for (const Tokens& ids : texts) extra += std::ssize(ids);
  if (extra <= 0) return true;
  if (strategy == Truncation::Off) return false;
  if (strategy == Truncation::LongestFirst) {
    if (texts.size() == 2) {
      const std::size_t shorter = texts[1].size() < texts[0].size() ? 1 : 0;
      keep(texts[shorter], room / 2, side);
      keep(texts[1 - shorter], room - std::ssize(texts[shorter]), side);
    } else {
      keep(texts[0], room, side);
    }
    return true;
  }
  Tokens& chosen = strategy == Truncation::OnlyFirst ? texts.front() : texts.back();
  if (std::ssize(chosen) <= extra) return false;
  keep(chosen, std::ssize(chosen) - extra, side);
  return true;
}

std::vector<Encoding> encode_rows(std::size_t rows, std::size_t bytes,
                                  const std::function<Encoding(std::size_t)>& encode) {
  std::vector<Encoding> encodings(rows);
  const std::size_t parts = std::clamp<std::size_t>(std::min(bytes / bytes_for_a_thread, rows), 1, num_threads());
  const auto encode_part = [&](std::size_t part) {
    for (std::size_t row = rows * part / parts; row < rows * (part + 1) / parts; ++row) encodings[row] = encode(row);
  };
  std::vector<std::future<void>> others;
  for (std::size_t part = 1; part < parts; ++part) others.push_back(std::async(std::launch::async, encode_part, part));
  encode_part(0);
  for (std::future<void>& other : others) other.get();
  return encodings;
}

TokenBatch padded(std::span<const Encoding> rows, std::int64_t length, Token pad_id, Side side, Device device) {
  std::vector<std::int64_t> values;
  const auto tensor_of = [&](std::int64_t padding, const auto& write) {
    values.assign(rows.size() * length, padding);
    for (auto start = values.begin(); const Encoding& row : rows) {
      write(row, start + (side == Side::Left ? length - std::ssize(row.ids) : 0));
      start += length;
    }
    return asarray(values, {std::ssize(rows), length}, {.device = device});
  };
  return {tensor_of(pad_id, [](const Encoding& row, auto to) { std::ranges::copy(row.ids, to); }),
          tensor_of(0, [](const Encoding& row, auto to) { std::fill_n(to, row.ids.size(), 1); }),
          tensor_of(0, [](const Encoding& row, auto to) { std::ranges::copy(row.type_ids, to); })};
}

}  // namespace frit::llm
