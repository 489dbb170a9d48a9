#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "autograd/tape.hpp"
#include "autograd/variable.hpp"
#include "ops/recording/draws.hpp"

namespace frit::autograd {

// What a thread collects while it runs a function that is being compiled. The function sees placeholders in place of
// its arguments and of the variables that it did not make, so nothing that it does has an effect outside.
class Capture {
 public:
  // A variable from outside. It may have only a value, only a place on the tape, or neither.
  struct Captured {
    std::weak_ptr<Variable> variable;
    Tensor placeholder;
    Tensor copy;  // What the function sees, and writes to.
  };
  using Draw = std::function<ops::RandomKey()>;

  // This thread's.
  static Capture* current() { return count.load(std::memory_order_relaxed) != 0 ? of_this_thread() : nullptr; }

  // These three do nothing, or say no, on a thread without a capture.

  // Raises `CompileError`, and has `run` raise it again if the function catches it. `what` continues "the function".
  static void refuse(std::string_view what);
  // Whether `node` depends on a placeholder or a random key.
  static bool varies(const graph::Node& node);
  static bool is_outside(const Variable& variable);

  // Calls `work`, with this as the thread's capture.
  void run(const std::function<void()>& work);
  // Calls `work` as if the thread had no capture.
  static void suspended(const std::function<void()>& work);
  // Ends the forward pass. Later runs may use no further variables or random keys. Returns the nodes, other than views,
  // that anything but `results` and other nodes refers to, and that a derivative may therefore read.
  std::vector<graph::NodeRef> close(const Tensors& results);

  // A tensor like `like`, with no value and no history.
  Tensor placeholder(const Tensor& like);
  static bool is_placeholder(const graph::Node& node);
  // Takes the place of the pending list.
  void add(const graph::NodeRef& node);
  // Has each replay call `draw`. Returns a key that stands for the result.
  ops::RandomKey defer_draw(Draw draw);
  // The number of the draw that a node's key stands for.
  [[nodiscard]] std::optional<int> draw_of(const graph::Node& node) const;

  [[nodiscard]] std::uint64_t start() const { return start_; }  // As nodes are numbered.

  std::deque<Captured> variables;
  std::vector<Draw> draws;
  bool calls_modules = false;

 private:
  static Capture*& of_this_thread();
  Tensor& copy_of(Variable& variable);
  void check_gradients_untouched();

  static inline std::atomic<int> count{0};  // In all threads, so that the usual answer needs no thread-local variable.

  struct Leaf {
    TapeRef tape;
    VariableRef grad;
    Tensor grad_value;
  };

  std::uint64_t start_ = graph::next_order() + 1;
  bool is_closed_ = false;
  std::string refusal_;
  std::vector<graph::NodeRef> nodes_;
  std::vector<Leaf> leaves_;
  std::unordered_map<const Variable*, Captured*> by_variable_;
};

// Counts the modules that have gone from training to evaluation or back.
void note_mode_switch();
std::uint64_t mode_switches();

}  // namespace frit::autograd
