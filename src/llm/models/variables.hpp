#pragma once

#include <string>
#include <utility>

#include "frit/nn/module.hpp"

namespace frit::models {

// Lists a model's parameters and buffers, with a tied one under each of its names.
class Variables final : nn::MemberVisitor {
 public:
  static NamedParameters of(nn::Module& model) {
    Variables finder;
    model.visit_members(finder);
    return std::move(finder.found_);
  }

 private:
  void visit(std::string_view name, Parameter& parameter) override {
    if (parameter.defined()) found_.emplace_back(prefix_ + std::string(name), parameter);
  }
  void visit(std::string_view name, nn::Buffer& buffer) override { visit(name, static_cast<Parameter&>(buffer)); }
  void visit(std::string_view name, nn::Module& child) override {
    const std::string outer = std::exchange(prefix_, prefix_ + std::string(name) + ".");
    child.visit_members(*this);
    prefix_ = outer;
  }

  std::string prefix_;
  NamedParameters found_;
};

}  // namespace frit::models
