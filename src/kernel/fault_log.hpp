#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <exception>
#include <span>
#include <vector>

namespace frit::kernel {

// A check that failed in one run of a plan.
struct Fault {
  int check = 0;  // Its number in the plan.
  std::int64_t index = 0;
  std::int64_t size = 0;
  std::exception_ptr thrown = {};  // In place of those two, from a function that ran on the host.
};

// Where the kernels of one run note bad indices. A plan cannot stop half-way, since it overwrites its inputs.
class FaultLog {
 public:
  // What a GPU's kernels write for each check.
  struct Record {
    std::int64_t failed, index, size;
  };

  FaultLog() = default;
  FaultLog(const FaultLog&) = delete;
  FaultLog& operator=(const FaultLog&) = delete;
  virtual ~FaultLog() = default;

  // Once all of the run's kernels have been started.
  virtual void close() = 0;
  [[nodiscard]] virtual bool is_ready() = 0;
  // Waits for the run. It is called once.
  virtual std::vector<Fault> read() = 0;

  // GPUs keep logs for further runs, so those come in a few sizes.
  static std::size_t capacity_for(int checks) {
    constexpr std::size_t fewest = 128;
    return std::max(std::bit_ceil(static_cast<std::size_t>(checks)), fewest);
  }

 protected:
  static std::vector<Fault> faults_in(std::span<const Record> records) {
    std::vector<Fault> faults;
    for (int check = 0; check < std::ssize(records); ++check) {
      if (records[check].failed != 0) faults.push_back({check, records[check].index, records[check].size});
    }
    return faults;
  }
};

}  // namespace frit::kernel
