#pragma once

#include <span>

#include "frit/models/speech.hpp"

// Where a recording is cut, and which part of it a window's tokens cover.
namespace frit::models {

// Parts of at most `longest` samples, each of which ends at the quietest moment of its last third.
std::vector<std::span<const float>> cut_at_pauses(std::span<const float> samples, std::int64_t longest);

// Times count a window's timestamps.
struct Phrase {
  std::int64_t start, end;
  std::span<const llm::Token> tokens;
};

struct Phrases {
  std::vector<Phrase> list;
  std::int64_t covered;  // A phrase that the window cuts short is left to a next window, which starts here.
};

Phrases phrases_in(std::span<const llm::Token> tokens, llm::Token first_timestamp, std::int64_t window);

}  // namespace frit::models
