#pragma once

#include <optional>
#include <span>

#include "kernel/capabilities.hpp"
#include "plan/steps.hpp"

namespace frit::plan {

// Moves matrices that a plan computes side by side into one storage, at no cost: their writers and readers get other
// strides. Steps keep their numbers, and may depend on later ones, until `finish` puts them in order again.
class Joints {
 public:
  using Matrices = std::span<const Value>;

  Joints(Steps& lowered, const kernel::Capabilities& capabilities);

  // How many heavy steps lie between two steps, or many if a phase opens there.
  [[nodiscard]] int distance(int a, int b) const;
  // Whether it is all of a dense storage that has one writer and ends within the plan.
  [[nodiscard]] bool is_movable(const Value& matrix) const;
  // Whether two such matrices live about equally long, so that neither keeps the other's memory.
  [[nodiscard]] bool live_alike(const Value& a, const Value& b) const;
  // Whether `b` lies right after `a` along `axis`, or the two are fit to be moved there by `gather`.
  [[nodiscard]] bool can_follow(const Value& a, const Value& b, std::size_t axis) const;

  // These take matrices that can follow each other. `gather` returns them as one, and notes the steps that write it.
  [[nodiscard]] bool can_gather(Matrices parts, std::size_t axis);
  Value gather(Matrices parts, std::size_t axis, std::vector<int>& writers);

  // For movable matrices that one step is to write from now on. `redirect` returns that step's output.
  [[nodiscard]] bool can_redirect(Matrices parts, std::size_t axis) const;
  Value redirect(Matrices parts, std::size_t axis, int writer);

  // A vector that is filled with copies of `parts`, and with zeros for those that have no storage.
  Value concatenate(Matrices parts, int reader, std::vector<int>& writers);

  // Whether any of the `sources` is needed for one of the `steps`. In doubt it is.
  bool needs_any(std::span<const int> steps, std::span<const int> sources);
  // Notes that steps from `first` on may now depend on later ones, up to `last`.
  void delay(int first, int last);
  // Leaves a step without work.
  void remove(int step);

  void finish();

 private:
  // Where a dense storage goes: its runs of `width` elements start `pitch` apart.
  struct Placement {
    std::int64_t start, width, pitch;
  };

  static Placement placement_of(Matrices parts, std::size_t part, std::size_t axis);
  [[nodiscard]] std::optional<Value> moved(Value value, const Placement& placement) const;
  [[nodiscard]] bool takes_any_pitch(const Step& step, std::size_t input) const;
  [[nodiscard]] const Value& output_for(const Value& matrix) const;
  [[nodiscard]] Value as_written(const Value& matrix) const;
  Value allocate(Matrices parts, std::size_t axis);
  void move_readers(Matrices parts, std::size_t axis, const Value& whole, std::span<const int> writers);
  int add_write(const Value& source, const Value& target, int beside);

  Steps& lowered_;
  std::vector<Step>& steps_;
  std::vector<Storage>& storages_;
  const kernel::Capabilities& capabilities_;
  std::vector<int> place_;  // By step: its own number, or for a new one that of the step that it goes with.
  // By place:
  std::vector<int> heavy_before_;
  std::vector<bool> is_awaited_;  // An earlier step may depend on this or a later one.
  std::vector<int> visits_;       // By step: the last search that met it.
  int search_ = 0;
  bool has_changed_ = false;
};

}  // namespace frit::plan
