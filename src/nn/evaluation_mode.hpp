#pragma once

#include <utility>
#include <vector>

#include "frit/nn/module.hpp"

namespace frit::nn {

// While it lives, a model is in evaluation mode. Then each module has its own mode back, so frozen norms stay frozen.
class EvaluationMode final : MemberVisitor {
 public:
  explicit EvaluationMode(Module& model) {
    visit("", model);
    model.eval();
  }
  EvaluationMode(const EvaluationMode&) = delete;
  EvaluationMode& operator=(const EvaluationMode&) = delete;
  ~EvaluationMode() override {
    for (const auto& [module, was_training] : modes_) module->train(was_training);
  }

 private:
  void visit(std::string_view, Parameter&) override {}
  void visit(std::string_view, Buffer&) override {}
  void visit(std::string_view, Module& module) override {
    modes_.emplace_back(&module, module.training());
    module.visit_members(*this);
  }

  std::vector<std::pair<Module*, bool>> modes_;  // Parents first.
};

}  // namespace frit::nn
