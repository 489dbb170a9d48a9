#pragma once

#include <map>
#include <mutex>

#include "kernel/fault_log.hpp"

namespace frit::cpu {

class Faults final : public kernel::FaultLog {
 public:
  // Of a check's faults, the first is kept.
  void add(const kernel::Fault& fault) {
    const std::scoped_lock lock(mutex_);
    faults_.try_emplace(fault.check, fault);
  }

  [[nodiscard]] bool has_any(std::int64_t first, std::int64_t end) {
    const std::scoped_lock lock(mutex_);
    const auto found = faults_.lower_bound(first);
    return found != faults_.end() && found->first < end;
  }

  void close() override {}
  bool is_ready() override { return true; }
  std::vector<kernel::Fault> read() override {
    std::vector<kernel::Fault> all;
    all.reserve(faults_.size());
    for (const auto& [check, fault] : faults_) all.push_back(fault);
    return all;
  }

 private:
  std::mutex mutex_;
  std::map<std::int64_t, kernel::Fault> faults_;
};

}  // namespace frit::cpu
