#pragma once

#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>
#include <unordered_map>
#include <vector>

#include "frit/llm/scheduler.hpp"
#include "serve/admission.hpp"
#include "serve/metrics.hpp"

namespace frit::serve {

struct Sequence {
  llm::Tokens prompt;
  llm::GenerateOptions options;
};

// Runs a scheduler on a thread of its own, for clients on other threads. No client can hold up a step.
class Engine {
  struct Job;

 public:
  // A client's claim on its sequences. Those that have not ended when it goes are cancelled.
  class Ticket {
   public:
    // Raises `Refusal` if there is no room, and what `Scheduler::add` would. Only a ticket that streams wakes its
    // client before a sequence ends.
    Ticket(Engine& engine, std::vector<Sequence> sequences, bool streams);
    Ticket(const Ticket&) = delete;
    Ticket& operator=(const Ticket&) = delete;
    ~Ticket();

    // The updates since the last call, where `request` is the place among the sequences. It may return none.
    // Those of fast steps come a few at a time.
    std::vector<llm::Update> wait(std::chrono::milliseconds timeout);

   private:
    Engine& engine_;
    Admission::Pass pass_;
    std::shared_ptr<Job> job_;
  };

  Engine(const llm::Model& model, const llm::SchedulerOptions& options, std::int64_t max_queue, Admission& admission);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  [[nodiscard]] std::int64_t context_length() const { return scheduler_.context_length(); }
  [[nodiscard]] Metrics metrics() const;

 private:
  struct Place {
    std::shared_ptr<Job> job;
    std::int64_t index;
    bool has_begun = false;
  };

  void work();
  void take_requests();
  void deliver(llm::Update update, std::chrono::steady_clock::time_point now);

  llm::Scheduler scheduler_;  // The worker's alone, but for the members that any thread may call.
  const std::int64_t capacity_;
  Admission& admission_;

  mutable std::mutex mutex_;
  std::condition_variable has_work_;
  std::vector<Place> arrivals_;
  std::unordered_map<std::int64_t, Place> scheduled_;  // By the scheduler's number.
  bool is_stopping_ = false;
  Metrics metrics_;
  std::thread worker_;
};

}  // namespace frit::serve
