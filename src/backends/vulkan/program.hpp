#pragma once

#include "backends/vulkan/context.hpp"
#include "kernel/backend.hpp"

namespace frit::vulkan {

// The kernels of one batch.
struct Stage {
  codegen::Dispatches dispatches;
  double work = 0;
};

// A plan's dispatches with their arguments. A barrier waits for the whole device, so they run in levels: each has all
// dispatches that depend only on earlier levels, and the device overlaps those.
class Program {
 public:
  using Order = std::vector<std::size_t>;  // Numbers of dispatches.

  // No submission has more than `most_work`, unless it is one dispatch.
  Program(Context& context, const std::vector<Stage>& stages, const codegen::glsl::Extensions& extensions,
          double most_work);

  [[nodiscard]] std::size_t size() const { return steps_.size(); }
  [[nodiscard]] double work() const { return work_; }
  [[nodiscard]] std::int64_t workspace_bytes() const { return workspace_bytes_; }
  [[nodiscard]] std::span<const Order> submissions() const { return submissions_; }
  // Each stage's dispatches, in the plan's own order, and the submissions that such an order needs.
  [[nodiscard]] std::span<const Order> stages() const { return stages_; }
  [[nodiscard]] std::vector<Order> divided(const Order& order) const;

  // Orders the dispatches anew.
  void schedule(const kernel::Overlaps& overlaps);

  // Puts a run's addresses and scalars into `words`. False if none has changed.
  bool bind(const kernel::Run& run);
  [[nodiscard]] std::span<const std::uint32_t> words() const { return words_; }
  // Records dispatches that read `words` from `arguments`.
  void record(VkCommandBuffer commands, const ArgumentRange& arguments, const Order& order) const;

 private:
  struct Step {
    std::shared_ptr<Pipeline> pipeline = {};
    std::int64_t workgroups = 0;
    std::uint32_t offset = 0;  // Of its arguments, in bytes.
    double work;
    int level = 0;
    std::vector<std::pair<int, bool>> uses = {};  // Slots, and whether each is written.
  };

  void add_arguments(const codegen::Dispatch& dispatch, Step& step);

  const Context& context_;
  double most_work_;
  std::vector<Step> steps_;
  std::vector<Order> submissions_, stages_;
  std::vector<std::uint32_t> words_;
  // What a run changes, by its place among the words.
  std::vector<std::pair<std::size_t, int>> addresses_;
  std::vector<std::pair<std::size_t, codegen::Argument>> scalars_;
  std::vector<std::size_t> fault_logs_;
  double work_ = 0;
  std::int64_t workspace_bytes_ = 0;
};

}  // namespace frit::vulkan
