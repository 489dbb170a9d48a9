#pragma once

#include <list>

#include "llm/generation/drafter.hpp"

namespace frit::llm {

// Decides which requests run, which pages they hold, and what each gets of a step.
class Batch {
 public:
  // `drafter` may be null.
  Batch(const Decoder& decoder, const SchedulerOptions& options, std::int64_t page_limit, Keeping keeping,
        std::unique_ptr<Drafter> drafter);

  [[nodiscard]] bool is_empty() const { return running_.empty() && waiting_.empty(); }
  [[nodiscard]] SchedulerStats& counters() { return counters_; }
  [[nodiscard]] SchedulerStats stats() const;

  void add(std::shared_ptr<Request> request) { waiting_.push_back(std::move(request)); }
  bool cancel(std::int64_t number);
  // Starts the next step, if there is work. After `unread`, only if that needs none of its tokens on the host.
  std::optional<Step> start_step(const Step* unread, std::vector<Update>& updates);
  void drop_ended();
  // Ends the running requests after a failure, which may have left anything in the cache.
  void abandon(const std::exception_ptr& error, std::vector<Update>& updates);

 private:
  using Requests = std::list<std::shared_ptr<Request>>;

  [[nodiscard]] std::int32_t variant_of(const Request& request, std::int64_t more = 0) const;
  [[nodiscard]] std::int64_t expected_pages() const;
  [[nodiscard]] std::int64_t draft_allowance(const Request& request) const;
  [[nodiscard]] bool waits_for_prefix(const Request& request) const;
  bool extend(Request& request, std::int64_t tokens);
  bool find_pages(Request& request);
  void release(Request& request);
  bool can_run_ahead(const Step& unread);
  bool make_room();
  void admit(std::vector<Update>& updates);
  [[nodiscard]] std::vector<Work> share_out_tokens() const;
  void add_drafts(std::vector<Work>& work);

  Decoder decoder_;
  std::int64_t max_batch_, prefill_chunk_, draft_tokens_;
  bool shares_prefixes_;
  PagePool pool_;
  std::unique_ptr<Drafter> drafter_;
  Requests running_, waiting_;  // Both have the oldest first.
  SchedulerStats counters_;
};

}  // namespace frit::llm
