#pragma once

#include <functional>
#include <span>

#include "llm/tokenizer/post_processor.hpp"

// The steps of `Tokenizer::encode_batch` that do not depend on the tokenizer.
namespace frit::llm {

// Shortens one text or a pair to `room` tokens in all. False if the strategy does not allow it.
bool truncate(std::span<Tokens> texts, std::int64_t room, Truncation strategy, Side side);

// Makes each row, on as many threads as `bytes` of text are worth. The first row that fails gives the exception.
std::vector<Encoding> encode_rows(std::size_t rows, std::size_t bytes,
                                  const std::function<Encoding(std::size_t)>& encode);

// The rows of `Tokenizer::encode_batch` before they are padded.
struct UnpaddedRows {
  UnpaddedRows(const Tokenizer& tokenizer, const std::vector<std::string>& texts, const BatchOptions& options);

  std::vector<Encoding> rows;
  std::optional<std::int64_t> limit;
};

TokenBatch padded(std::span<const Encoding> rows, std::int64_t length, Token pad_id, Side side, Device device);

}  // namespace frit::llm
