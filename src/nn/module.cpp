#include "frit/nn/module.hpp"

#include <algorithm>
#include <set>

#include "autograd/capture.hpp"
#include "autograd/hooks.hpp"
#include "autograd/placement.hpp"
#include "autograd/variable.hpp"
#include "core/instances.hpp"
#include "core/text.hpp"
#include "core/type_name.hpp"
#include "frit/autograd.hpp"
#include "nn/module_access.hpp"

namespace frit {
namespace {

using detail::all_variables;
using detail::ModuleAccess;
using detail::ModuleMark;
using detail::VariableAccess;
using nn::Module;

thread_local int clone_scopes = 0;
thread_local Module* innermost_call = nullptr;

[[noreturn]] void refuse_unlisted(const Module& owner, const Parameter& variable) {
  fail<ValueError>(short_type_name(typeid(owner)), ": FRIT_MEMBERS leaves out a member with a tensor of shape ",
                   variable.shape(),
                   ", which would be neither trained nor saved; list it, in an nn::ModuleList if there are several. To "
                   "keep a module out on purpose, hold it by a pointer and freeze it");
}

// Goes through a module and everything below it, with dotted names.
class Walker final : public nn::MemberVisitor {
 public:
  using OnVariable = std::function<void(const std::string& name, Parameter& variable, bool is_buffer)>;

  static void variables(const Module& root, const OnVariable& on_variable) {
    Walker(on_variable, nullptr).walk(const_cast<Module&>(root));
  }
  static void modules(Module& root, const std::function<void(Module&)>& on_module) {
    Walker(nullptr, on_module).walk(root);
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
  Walker(OnVariable on_variable, std::function<void(Module&)> on_module)
      : on_variable_(std::move(on_variable)), on_module_(std::move(on_module)) {}

  // Members that no list names are found by their addresses. Those without variables of their own are simply taken
  // along.
  void walk(Module& root) {
    enter(root);
    is_past_lists_ = true;
    for (std::size_t i = 0; i < in_order_.size(); ++i) {  // NOLINT(modernize-loop-convert): it grows.
      owner_ = in_order_[i];
      const auto [start, bytes] = owner_->frit_extent();
      for (ModuleMark* mark : Instances<ModuleMark>::within(start, bytes)) {
        if (!modules_.contains(&ModuleAccess::module(*mark))) enter(ModuleAccess::module(*mark));
      }
      for (Parameter* variable : Instances<Parameter>::within(start, bytes)) report("", *variable, false);
    }
  }

  void enter(Module& module) {
    if (modules_.insert(&module).second) in_order_.push_back(&module);
    ModuleAccess::mark(module).was_listed = true;
    module.visit_members(*this);
    if (on_module_) on_module_(module);
  }

  void report(std::string_view name, Parameter& variable, bool is_buffer) {
    if (!variable.defined()) return;
    if (is_past_lists_) {
      if (numel(variable.shape()) > 0 && !variables_.contains(VariableAccess::variable(variable).get()))
        refuse_unlisted(*owner_, variable);
      return;
    }
    if (on_variable_) on_variable_(text(prefix_, name), variable, is_buffer);
    variables_.insert(VariableAccess::variable(variable).get());
  }

  std::set<const Module*> modules_;
  std::vector<Module*> in_order_;
  std::set<const Tensor*> variables_;
  bool is_past_lists_ = false;
  Module* owner_ = nullptr;
  OnVariable on_variable_;
  std::function<void(Module&)> on_module_;
  std::string prefix_;
};

NamedParameters distinct_variables(const Module& module, bool buffers) {
  NamedParameters found;
  std::set<const Tensor*> seen;
  Walker::variables(module, [&](const std::string& name, Parameter& variable, bool is_buffer) {
    if (is_buffer == buffers && seen.insert(VariableAccess::variable(variable).get()).second)
      found.emplace_back(name, variable);
  });
  return found;
}

}  // namespace

NamedParameters detail::all_variables(const Module& module) {
  NamedParameters found;
  Walker::variables(module,
                    [&](const std::string& name, Parameter& variable, bool) { found.emplace_back(name, variable); });
  return found;
}

bool detail::is_same_value(const Tensor& a, const Tensor& b) {
  return a.is(b) && (!a.defined() || autograd::is_same(a, b));
}

ModuleMark::ModuleMark() noexcept { Instances<ModuleMark>::add(this); }
ModuleMark::ModuleMark(ModuleMark&& other) noexcept : was_listed(other.was_listed.load()) {
  Instances<ModuleMark>::add(this);
}
ModuleMark::~ModuleMark() { Instances<ModuleMark>::remove(this); }

// A member on the heap, as in a vector, has no address inside its module. It is found when that calls it.
detail::CallScope::CallScope(Module& module) : caller_(innermost_call) {
  std::atomic<bool>& was_listed = ModuleAccess::mark(module).was_listed;
  if (caller_ != nullptr && !was_listed && ModuleAccess::mark(*caller_).was_listed && is_grad_enabled()) {
    const std::vector<Parameter> variables = module.parameters();
    const auto trained = std::ranges::find_if(variables, &Parameter::requires_grad);
    if (trained != variables.end()) {
      was_listed = false;
      all_variables(*caller_);  // It may have been added since the last walk.
      if (!was_listed) refuse_unlisted(*caller_, *trained);
    }
  }
  if (autograd::Capture* const capture = autograd::Capture::current()) capture->calls_modules = true;
  innermost_call = &module;
}

detail::CallScope::~CallScope() { innermost_call = caller_; }

detail::CloneScope::CloneScope() { ++clone_scopes; }
detail::CloneScope::~CloneScope() { --clone_scopes; }

void detail::CloneScope::finish(Module& copy) {
  const StateDict values = copy.state_dict();
  std::map<std::shared_ptr<Tensor>, Parameter> replacements;
  Walker::variables(copy, [&](const std::string& name, Parameter& variable, bool) {
    if (const auto placement = autograd::placement_of(variable); placement && !placement->split_over.empty())
      fail<ValueError>("clone: ", name, " is split between ranks; clone the module before that");
    variable = replacements.try_emplace(VariableAccess::variable(variable), values.at(name), variable.requires_grad())
                   .first->second;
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
    : ModuleMark(),  // NOLINT(readability-redundant-member-init): GCC asks for it
      pre_hooks_(original.pre_hooks_),
      hooks_(original.hooks_),
      next_hook_(original.next_hook_),
      training_(original.training_) {
  if (clone_scopes == 0)
    fail<ValueError>("a module cannot be copied; pass it by reference, std::move it, or clone() it");
}

std::vector<Parameter> Module::parameters() const {
  std::vector<Parameter> found;
  for (const auto& [name, variable] : named_parameters()) found.push_back(variable);
  return found;
}

NamedParameters Module::named_parameters() const { return distinct_variables(*this, false); }
NamedParameters Module::named_buffers() const { return distinct_variables(*this, true); }
StateDict Module::state_dict() const { return frit::state_dict(all_variables(*this)); }

UnmatchedKeys Module::load_state_dict(const StateDict& state, const LoadOptions& options) {
  return frit::load_state_dict(all_variables(*this), state, options);
}

void Module::to(Device device) {
  for (const auto& [name, variable] : all_variables(*this)) variable.move_to(device);
}

void Module::to(DType dtype) {
  if (!is_floating(dtype)) fail<DTypeError>("to: a module takes a floating-point dtype, not ", dtype);
  for (const auto& [name, variable] : all_variables(*this)) {
    if (is_floating(variable.dtype())) variable.move_to(dtype);
  }
}

void Module::train(bool on) {
  apply([on](Module& module) {
    if (std::exchange(module.training_, on) != on) autograd::note_mode_switch();
  });
}

void Module::apply(const std::function<void(Module&)>& function) { Walker::modules(*this, function); }

void Module::set_requires_grad(bool on) {
  for (const Parameter& variable : parameters()) variable.set_requires_grad(on);
}

void Module::zero_grad() {
  for (const auto& [name, variable] : all_variables(*this)) variable.set_grad({});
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
