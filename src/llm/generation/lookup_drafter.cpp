#include "llm/generation/drafter.hpp"

namespace frit::llm {
namespace {

// Where the text went on after the longest earlier match of its last tokens, and of equal ones the latest. 0 if there
// is none.
std::int64_t continuation(const Tokens& tokens) {
  constexpr std::int64_t shortest = 2, longest = 8;
  const std::int64_t length = std::ssize(tokens);
  std::int64_t found = 0, best = shortest - 1;
  for (std::int64_t end = length - 1; end > best && best < longest; --end) {
    std::int64_t same = 0;
    while (same < std::min(end, longest) && tokens[end - 1 - same] == tokens[length - 1 - same]) ++same;
    if (same <= best) continue;
    best = same;
    found = end;
  }
  return found;
}

class LookupDrafter final : public Drafter {
 public:
  [[nodiscard]] bool is_promising(const Request& request) const override { return continuation(request.tokens) > 0; }

  void draft(std::span<const Wish> wishes) override {
    for (const auto& [work, most] : wishes) {
      const Tokens& tokens = work->request->tokens;
      const std::int64_t start = continuation(tokens);
      if (start == 0) continue;
      const std::int64_t period = std::ssize(tokens) - start;
      for (std::int64_t i = 0; i < most; ++i) work->draft.push_back(tokens[start + i % period]);
    }
  }
};

}  // namespace

std::unique_ptr<Drafter> make_lookup_drafter() { return std::make_unique<LookupDrafter>(); }

}  // namespace frit::llm
