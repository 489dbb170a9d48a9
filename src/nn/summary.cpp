#include "frit/nn/summary.hpp"

#include <algorithm>
#include <ostream>
#include <set>

#include "autograd/variable.hpp"
#include "core/control_characters.hpp"
#include "core/shape.hpp"
#include "core/text.hpp"
#include "core/type_name.hpp"
#include "core/utf8.hpp"
#include "frit/autograd.hpp"
#include "nn/evaluation_mode.hpp"
#include "random/generator.hpp"

namespace frit {
namespace {

using detail::LayerOutline;
using nn::Module;

const Tensor* identity_of(const Parameter& variable) { return detail::VariableAccess::variable(variable).get(); }

std::string below(std::string_view parent, std::string_view name) {
  return text(parent, parent.empty() ? "" : ".", name);
}

class Outliner final : public nn::MemberVisitor {
 public:
  explicit Outliner(Module& model) { enter({}, model); }

  void visit(std::string_view name, Parameter& parameter) override {
    if (parameter.defined()) outlines[current_].parameters.emplace_back(name, parameter);
  }
  void visit(std::string_view /*name*/, nn::Buffer& buffer) override {
    if (buffer.defined()) outlines[current_].buffers.push_back(buffer);
    buffers.push_back(&buffer);
  }
  void visit(std::string_view name, Module& child) override {
    const nn::LayerSummary& parent = outlines[current_].layer;
    enter({.name = below(parent.name, name), .depth = parent.depth + 1}, child);
  }

  std::vector<LayerOutline> outlines;
  std::vector<Module*> modules;
  std::vector<nn::Buffer*> buffers;

 private:
  void enter(nn::LayerSummary layer, Module& module) {
    const std::size_t parent = std::exchange(current_, outlines.size());
    layer.type = short_type_name(typeid(module));
    outlines.push_back({std::move(layer)});
    modules.push_back(&module);
    module.visit_members(*this);
    current_ = parent;
  }

  std::size_t current_ = 0;
};

// While it lives, the model's output shapes are noted. Then its hooks and buffers are put back.
class Observation {
 public:
  explicit Observation(Outliner& model) {
    for (nn::Buffer* member : model.buffers) buffers_.push_back({member, *member, member->value()});
    for (std::size_t i = 0; i < model.modules.size(); ++i) {
      const auto note = [&shape = model.outlines[i].layer.output_shape](Module&, const Tensors&, Tensor& output) {
        if (!shape && output.defined()) shape = output.shape();
      };
      Module* module = model.modules[i];
      hooks_.emplace_back(module, module->register_forward_hook(note));
    }
  }
  Observation(const Observation&) = delete;
  Observation& operator=(const Observation&) = delete;

  ~Observation() {
    for (const auto& [module, hook] : hooks_) module->remove_hook(hook);
    for (const auto& [member, variable, value] : buffers_) {
      *member = variable;
      if (variable.defined() && !variable.value().is(value)) variable.assign(value);
    }
  }

 private:
  struct BufferState {
    nn::Buffer* member;
    nn::Buffer variable;
    Tensor value;
  };

  std::vector<std::pair<Module*, int>> hooks_;
  std::vector<BufferState> buffers_;
};

std::string with_commas(std::int64_t count) {
  std::string digits = text(count);
  for (std::size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, ",");
  return digits;
}

std::size_t characters(std::string_view utf8) { return std::ranges::count_if(utf8, starts_character); }

struct Column {
  std::vector<std::string> variables;  // The title first.
  bool is_number = false;

  [[nodiscard]] bool is_blank() const {
    return std::all_of(variables.begin() + 1, variables.end(), std::mem_fn(&std::string::empty));
  }
};

std::string table(const std::vector<Column>& columns) {
  std::vector<std::string> lines(columns[0].variables.size());
  for (const Column& column : columns) {
    if (column.is_blank()) continue;
    const std::size_t width = characters(std::ranges::max(column.variables, {}, characters));
    for (std::size_t i = 0; i < lines.size(); ++i) {
      const std::string gap(width - characters(column.variables[i]), ' ');
      append_item(lines[i], column.is_number ? gap + column.variables[i] : column.variables[i] + gap, "  ");
    }
  }
  std::string joined;
  for (const std::string& line : lines) joined += text(line.substr(0, line.find_last_not_of(' ') + 1), "\n");
  return joined;
}

}  // namespace

nn::ModelSummary detail::count_layers(const std::vector<LayerOutline>& outlines) {
  nn::ModelSummary model;
  std::map<const Tensor*, std::string> first_names;
  std::set<const Tensor*> buffers;
  for (std::size_t i = 0; i < outlines.size(); ++i) {
    nn::LayerSummary& layer = model.layers.emplace_back(outlines[i].layer);
    std::set<const Tensor*> counted;
    for (std::size_t j = i; j < outlines.size() && (j == i || outlines[j].layer.depth > layer.depth); ++j) {
      for (const auto& [name, variable] : outlines[j].parameters) {
        const std::int64_t count = counted.insert(identity_of(variable)).second ? numel(variable.shape()) : 0;
        layer.parameters += count;
        layer.trainable += variable.requires_grad() ? count : 0;
      }
    }
    for (const auto& [name, variable] : outlines[i].parameters) {
      const auto [first, is_new] = first_names.try_emplace(identity_of(variable), below(layer.name, name));
      if (!is_new && layer.tied_to.empty()) layer.tied_to = first->second;
    }
    for (const Parameter& variable : outlines[i].buffers)
      model.buffers += buffers.insert(identity_of(variable)).second ? numel(variable.shape()) : 0;
  }
  model.parameters = model.layers.at(0).parameters;
  model.trainable = model.layers[0].trainable;
  model.frozen = model.parameters - model.trainable;
  return model;
}

void detail::rehearse(const std::function<void()>& call) {
  const NoGrad untaped;
  const random::Generator spare(0);
  const random::UseGenerator draws(spare);
  call();
}

nn::ModelSummary detail::summarize_call(Module& model, const std::function<void()>& call) {
  Outliner found(model);
  const Observation observation(found);
  const nn::EvaluationMode mode(model);
  rehearse(call);
  return count_layers(found.outlines);
}

namespace nn {

ModelSummary summary(const Module& model) {
  return detail::count_layers(Outliner(const_cast<Module&>(model)).outlines);
}

std::string to_string(const ModelSummary& summary) {
  std::vector<Column> columns{{{"Layer"}}, {{"Output"}}, {{"Parameters"}, true}, {{"Trainable"}, true}, {{"Tied to"}}};
  for (const LayerSummary& layer : summary.layers) {
    const std::string own_name = layer.name.substr(layer.name.rfind('.') + 1);
    const std::string indent(2 * static_cast<std::size_t>(layer.depth), ' ');
    columns[0].variables.push_back(without_controls(text(indent, own_name, layer.depth > 0 ? ": " : "", layer.type)));
    columns[1].variables.push_back(layer.output_shape ? text(*layer.output_shape) : "");
    columns[2].variables.push_back(layer.parameters > 0 ? with_commas(layer.parameters) : "");
    columns[3].variables.push_back(layer.parameters > 0 ? with_commas(layer.trainable) : "");
    columns[4].variables.push_back(without_controls(layer.tied_to));
  }
  return text(table(columns), "Parameters: ", with_commas(summary.parameters), " (", with_commas(summary.trainable),
              " trainable, ", with_commas(summary.frozen), " frozen). Buffers: ", with_commas(summary.buffers), ".");
}

std::ostream& operator<<(std::ostream& stream, const ModelSummary& summary) { return stream << to_string(summary); }

}  // namespace nn
}  // namespace frit
