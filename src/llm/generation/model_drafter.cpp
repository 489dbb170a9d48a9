#include <algorithm>

#include "frit/runtime.hpp"
#include "llm/generation/drafter.hpp"

namespace frit::llm {
namespace {

class ModelDrafter final : public Drafter {
 public:
  ModelDrafter(const Decoder& decoder, std::int64_t vocabulary, const SchedulerOptions& options,
               std::int64_t page_limit, Keeping keeping)
      : decoder_(decoder),
        vocabulary_(vocabulary),
        prefill_chunk_(options.prefill_chunk),
        pool_(decoder, options, page_limit, keeping) {}

  [[nodiscard]] bool is_promising(const Request& request) const override {
    return request.length() < decoder_.context();
  }

  void draft(std::span<const Wish> wishes) override {
    try {
      guess(catch_up(wishes));
    } catch (...) {
      sequences_.clear();
      pool_.clear();
      throw;
    }
  }

  void forget(const Request& request) override {
    if (auto found = sequences_.extract(request.number)) pool_.release(found.mapped().table, found.mapped().tokens);
  }

 private:
  // What the draft model has seen of a request: its tokens, and then the last guesses.
  struct Sequence {
    PageTable table;
    Tokens tokens;
    std::int64_t certain = 0;  // The tokens that are no guesses.
  };

  struct Row {
    Wish wish;
    Sequence* sequence;
    Chunk chunk;
  };

  // Drops the wrong guesses, and appends the request's new tokens.
  Sequence& updated(const Request& request) {
    const auto [found, is_new] = sequences_.try_emplace(request.number);
    auto& [table, tokens, certain] = found->second;
    const auto [wrong, unseen] =
        std::mismatch(tokens.begin() + certain, tokens.end(), request.tokens.begin() + certain, request.tokens.end());
    tokens.erase(wrong, tokens.end());
    table.computed = std::min({table.computed, std::ssize(tokens), request.length() - 1});
    // Models of one family pad their vocabularies to different sizes.
    for (const Token token : std::span(unseen, request.tokens.end()))
      tokens.push_back(token < decoder_.vocabulary() ? token : 0);
    certain = std::ssize(tokens);
    if (is_new) table = pool_.open(decoder_.cache_variant(0, certain), std::span(tokens).first(certain - 1));
    return found->second;
  }

  // The first chunk of each request. One with a long prompt may need several steps before it gets a draft.
  std::vector<Row> catch_up(std::span<const Wish> wishes) {
    constexpr std::int64_t usual = 2;  // The last guess, and the main model's own token.
    std::vector<Row> rows;
    std::int64_t left = prefill_chunk_;
    for (Wish wish : wishes) {
      const Request& request = *wish.work->request;
      wish.most = std::min(wish.most, decoder_.context() - request.length());
      if (wish.most < 1) continue;
      Sequence& sequence = updated(request);
      const auto expected = [&] { return pool_.used() + pages_for(request.length() + 256); };
      if (!pool_.extend(sequence.table, request.length() + wish.most, expected)) continue;
      const std::int64_t start = sequence.table.computed, count = std::min(request.length() - start, left + usual);
      left -= std::max<std::int64_t>(count - usual, 0);
      if (start + count < request.length()) wish.most = 0;
      const auto first = sequence.tokens.begin() + start;
      rows.push_back({wish, &sequence, {{first, first + count}, start, sequence.table.pages, request.length()}});
    }
    return rows;
  }

  // Each step takes its tokens from the one before on the device, and the host reads them all at the end. The draws
  // have the random numbers of the main model's, so that the two agree as often as they can.
  void guess(std::vector<Row> rows) {
    std::vector<std::pair<std::vector<Row>, ops::LaterRead>> steps;
    for (std::int64_t made = 0; !rows.empty(); ++made) {
      const Tensor chosen = run(rows, steps.empty() ? Tensor() : steps.back().second.tensor());
      std::vector<Row> next;
      for (std::int64_t i = 0; i < std::ssize(rows); ++i) {
        if (made + 1 >= rows[i].wish.most) continue;
        Chunk& chunk = next.emplace_back(rows[i]).chunk;
        chunk.tokens.assign(1, Chunk::unread_token(i));
        chunk.position = rows[i].sequence->table.computed;
      }
      steps.emplace_back(std::exchange(rows, std::move(next)), chosen);
    }
    for (auto& [its_rows, read] : steps) {
      const Tokens chosen = read.values<Token>();
      for (std::size_t i = 0; i < its_rows.size(); ++i) {
        const auto& [wish, sequence, chunk] = its_rows[i];
        if (wish.most == 0) continue;
        sequence->tokens.push_back(std::max(chosen[i], 0));
        wish.work->draft.push_back(sequence->tokens.back() < vocabulary_ ? sequence->tokens.back() : 0);
      }
    }
  }

  Tensor run(const std::vector<Row>& rows, const Tensor& unread) {
    std::vector<Chunk> chunks;
    std::vector<std::int32_t> last_rows;
    std::vector<Sampler::Draw> draws;
    std::int32_t end = 0;
    for (const auto& [wish, sequence, chunk] : rows) {
      chunks.push_back(chunk);
      end += static_cast<std::int32_t>(chunk.tokens.size());
      last_rows.push_back(end - 1);
      sequence->table.computed += std::ssize(chunk.tokens);
      draws.push_back({&wish.work->request->sampler, sequence->table.computed});
    }
    const Tensor logits = decoder_.logits(decoder_.run(pool_.cache(), chunks, unread), std::move(last_rows));
    return Sampler::guess(logits, draws);
  }

  Decoder decoder_;
  std::int64_t vocabulary_, prefill_chunk_;
  PagePool pool_;
  std::map<std::int64_t, Sequence> sequences_;  // By the request's number.
};

}  // namespace

std::unique_ptr<Drafter> make_model_drafter(const Decoder& decoder, std::int64_t vocabulary,
                                            const SchedulerOptions& options, std::int64_t page_limit, Keeping keeping) {
  return std::make_unique<ModelDrafter>(decoder, vocabulary, options, page_limit, keeping);
}

}  // namespace frit::llm
