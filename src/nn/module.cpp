#include "frit/nn/module.hpp"

#include <set>

#include "autograd/cell.hpp"
#include "autograd/placement.hpp"
#include "core/text.hpp"
#include "nn/module_access.hpp"

namespace frit {
namespace {

using detail::all_cells;
using detail::CellAccess;
using nn::Module;

thread_local int clone_scopes = 0;

// Goes through a module and everything below it, with dotted names.
class Walker final : public nn::MemberVisitor {
 public:
  using OnCell = std::function<void(const std::string& name, Parameter& cell, bool is_buffer)>;

  static void cells(const Module& root, const OnCell& on_cell) {
    Walker(on_cell, nullptr).enter(const_cast<Module&>(root));
  }
  static void modules(Module& root, const std::function<void(Module&)>& on_module) {
    Walker(nullptr, on_module).enter(root);
  }

  void visit(std::string_view name, Parameter& parameter) override { report(name, parameter, false); }
  void visit(std::string_view name, nn::Buffer& buffer) override { report(name, buffer, true); }
  void visit(std::string_view name, Module& child) override {
    const std::size_t length = prefix_.size();
    prefix_ += text(name, ".");
    enter(child);
    prefix_.resize(length);
  }

 private:
  Walker(OnCell on_cell, std::function<void(Module&)> on_module)
      : on_cell_(std::move(on_cell)), on_module_(std::move(on_module)) {}

  void enter(Module& module) {
    module.visit_members(*this);
    if (on_module_) on_module_(module);
  }

  void report(std::string_view name, Parameter& cell, bool is_buffer) const {
    if (on_cell_ && cell.defined()) on_cell_(text(prefix_, name), cell, is_buffer);
  }

  OnCell on_cell_;
  std::function<void(Module&)> on_module_;
  std::string prefix_;
};

NamedParameters distinct_cells(const Module& module, bool buffers) {
  NamedParameters found;
  std::set<const Tensor*> seen;
  Walker::cells(module, [&](const std::string& name, Parameter& cell, bool is_buffer) {
    if (is_buffer == buffers && seen.insert(CellAccess::cell(cell).get()).second) found.emplace_back(name, cell);
  });
  return found;
}

}  // namespace

NamedParameters detail::all_cells(const Module& module) {
  NamedParameters found;
  Walker::cells(module, [&](const std::string& name, Parameter& cell, bool) { found.emplace_back(name, cell); });
  return found;
}

detail::CloneScope::CloneScope() { ++clone_scopes; }
detail::CloneScope::~CloneScope() { --clone_scopes; }

void detail::CloneScope::finish(Module& copy) {
  const StateDict values = copy.state_dict();
  std::map<std::shared_ptr<Tensor>, Parameter> replacements;
  Walker::cells(copy, [&](const std::string& name, Parameter& cell, bool) {
    if (const auto placement = autograd::placement_of(cell); placement && !placement->split_over.empty())
      fail<ValueError>("clone: ", name, " is split between ranks; clone the module before that");
    cell = replacements.try_emplace(CellAccess::cell(cell), values.at(name), cell.requires_grad()).first->second;
  });
}

namespace nn {

std::string_view MemberVisitor::next_name(std::string_view& names) {
  std::string_view name = names.substr(0, names.find(','));
  names.remove_prefix(std::min(names.size(), name.size() + 1));
  while (name.starts_with(' ')) name.remove_prefix(1);
  while (name.ends_with(' ')) name.remove_suffix(1);
  return name;
}

Module::Module(Module& original)
    : pre_hooks_(original.pre_hooks_),
      hooks_(original.hooks_),
      next_hook_(original.next_hook_),
      training_(original.training_) {
  if (clone_scopes == 0)
    fail<ValueError>("a module cannot be copied; pass it by reference, std::move it, or clone() it");
}

std::vector<Parameter> Module::parameters() const {
  std::vector<Parameter> found;
  for (const auto& [name, cell] : named_parameters()) found.push_back(cell);
  return found;
}

NamedParameters Module::named_parameters() const { return distinct_cells(*this, false); }
NamedParameters Module::named_buffers() const { return distinct_cells(*this, true); }
StateDict Module::state_dict() const { return frit::state_dict(all_cells(*this)); }

UnmatchedKeys Module::load_state_dict(const StateDict& state, const LoadOptions& options) {
  return frit::load_state_dict(all_cells(*this), state, options);
}

void Module::to(Device device) {
  for (const auto& [name, cell] : all_cells(*this)) cell.move_to(device);
}

void Module::to(DType dtype) {
  if (!is_floating(dtype)) fail<DTypeError>("to: a module takes a floating-point dtype, not ", dtype);
  for (const auto& [name, cell] : all_cells(*this)) {
    if (is_floating(cell.dtype())) cell.move_to(dtype);
  }
}

void Module::train(bool on) {
  apply([on](Module& module) { module.training_ = on; });
}

void Module::apply(const std::function<void(Module&)>& function) { Walker::modules(*this, function); }

void Module::set_requires_grad(bool on) {
  for (const Parameter& cell : parameters()) cell.set_requires_grad(on);
}

void Module::zero_grad() {
  for (const auto& [name, cell] : all_cells(*this)) cell.set_grad({});
}

int Module::register_forward_pre_hook(ForwardPreHook hook) {
  pre_hooks_[next_hook_] = std::move(hook);
  return next_hook_++;
}

int Module::register_forward_hook(ForwardHook hook) {
  hooks_[next_hook_] = std::move(hook);
  return next_hook_++;
}

void Module::remove_hook(int id) {
  pre_hooks_.erase(id);
  hooks_.erase(id);
}

// These go over a copy, since a hook may remove itself.
void Module::run_pre_hooks(std::vector<Tensor>& inputs) {
  const std::size_t count = inputs.size();
  for (const auto& [id, hook] : std::map(pre_hooks_)) hook(*this, inputs);
  if (inputs.size() != count)
    fail<ValueError>("a forward pre-hook left ", inputs.size(), " inputs in place of ", count);
}

void Module::run_hooks(const std::vector<Tensor>& inputs, Tensor& output) {
  for (const auto& [id, hook] : std::map(hooks_)) hook(*this, inputs, output);
}

}  // namespace nn
}  // namespace frit
