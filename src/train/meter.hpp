#pragma once

#include "autograd/placement.hpp"
#include "frit/trainer.hpp"

namespace frit::train {

// Weighted sums of metrics on the host.
struct Totals {
  struct Sum {
    double value = 0;
    double weight = 0;
  };

  void add(const Totals& other);
  // With those of the other ranks, if there are any.
  [[nodiscard]] Totals over(const autograd::Ranks* world) const;
  [[nodiscard]] Metrics means() const;
  [[nodiscard]] StateDict state_dict() const;
  static Totals from(const StateDict& state);

  std::map<std::string, Sum> sums;
};

// Weighted sums of metrics on their devices, which nothing waits for until they are read.
class Meter {
 public:
  void add(const BatchLoss& result, double weight);
  // Waits for the sums, and starts anew.
  Totals read();
  // Forgets what a bad index in an earlier batch has made unreadable.
  void drop_invalid();

  // Saving does not `read`, since the roundings would then depend on when a run was interrupted.
  [[nodiscard]] StateDict state_dict() const;
  static Meter from(StateDict state);

 private:
  struct Sum {
    Tensor value;
    double weight = 0;
  };

  void add(const std::string& name, const Tensor& values, double weight);

  std::map<std::string, Sum> sums_;
};

}  // namespace frit::train
