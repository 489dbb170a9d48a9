#include "frit/onnx/model.hpp"

#include <algorithm>

#include "frit/autocast.hpp"
#include "frit/autograd.hpp"
#include "frit/runtime.hpp"
#include "onnx/importer/call.hpp"
#include "onnx/importer/external_data.hpp"
#include "onnx/importer/names.hpp"
#include "onnx/importer/passes.hpp"

namespace frit::onnx {

using namespace importer;

struct importer::ModelAccess {
  static Model make(Draft draft, Device device) {
    const auto take = [&](const Variable& variable) {
      return std::exchange(draft.constants[variable.slot], {}).on(Device()).to(device);
    };
    Model model;
    for (const Variable& variable : draft.program.weights)
      model.weights_.emplace_back(take(variable), draft.program.trainable);
    for (const Variable& variable : draft.program.buffers) model.buffers_.emplace_back(take(variable));
    model.program_ = std::make_shared<Program>(std::move(draft.program));
    model.device_ = device;
    model.eval();
    return model;
  }
};

namespace {

constexpr std::string_view running = "onnx.run: ";

Draft compile(std::span<const std::byte> bytes, ExternalData& external, bool trainable) {
  Draft draft = link(read_source(bytes, &external));
  draft.program.trainable = trainable;
  fold_constants(draft);
  recognise_patterns(draft);
  schedule(draft);
  return draft;
}

Model import_model(std::string_view context, std::span<const std::byte> bytes, ExternalData& external,
                   const LoadOptions& options) {
  synchronize();  // A bad index in the caller's own work must not pass for one of the model's.
  const NoGrad untracked;
  const Autocast off(std::nullopt);
  Draft draft;
  try {
    draft = compile(bytes, external, options.trainable);
  } catch (const DeviceError&) {
    throw;
  } catch (const Error& error) {
    fail<FileError>(context, error.what());
  }
  return ModelAccess::make(std::move(draft), options.device);
}

std::string list_of(const std::vector<ValueInfo>& inputs) {
  std::string list;
  for (const ValueInfo& input : inputs) append_item(list, text(in_quotes(input.name), " (", to_string(input), ")"));
  return list.empty() ? "none" : list;
}

bool fits(const Shape& shape, const std::vector<Dimension>& declared) {
  return std::ranges::equal(
      shape, declared, [](std::int64_t size, const Dimension& wanted) { return wanted.size.value_or(size) == size; });
}

void check_input(const ValueInfo& info, const Tensor& given) {
  if (given.defined() && given.dtype() == info.dtype && (!info.shape || fits(given.shape(), *info.shape))) return;
  const std::string wanted = text(running, "the input ", in_quotes(info.name), " must be ", to_string(info), ", not ");
  if (!given.defined()) fail<ValueError>(wanted, "undefined");
  if (given.dtype() != info.dtype) fail<DTypeError>(wanted, given.dtype(), " ", given.shape());
  fail<ShapeError>(wanted, given.dtype(), " ", given.shape());
}

// Many files give one name to axes that do differ, so this only explains a run that has failed.
void check_named_axes(const std::vector<ValueInfo>& declared, const Tensors& given) {
  std::map<std::string, std::pair<std::int64_t, std::string>> seen;
  for (std::size_t i = 0; i < declared.size(); ++i) {
    const std::vector<Dimension> shape = declared[i].shape.value_or(std::vector<Dimension>());
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      const std::int64_t size = given[i].shape()[axis];
      const auto& [first, owner] = seen.try_emplace(shape[axis].name, size, declared[i].name).first->second;
      if (shape[axis].name.empty() || first == size) continue;
      fail<ShapeError>(running, "the input ", in_quotes(declared[i].name), " must be ", to_string(declared[i]),
                       ", not ", given[i].dtype(), " ", given[i].shape(), ": ", shown(shape[axis].name), " is ", first,
                       " in ", in_quotes(owner));
    }
  }
}

}  // namespace

std::string to_string(const ValueInfo& info) {
  const std::string dtype(info.dtype ? frit::to_string(*info.dtype) : "any dtype");
  if (!info.shape) return dtype + " of any shape";
  std::string sizes;
  for (const Dimension& axis : *info.shape)
    append_item(sizes, axis.size ? text(*axis.size) : shown(axis.name.empty() ? "?" : axis.name));
  return text(dtype, " [", sizes, "]");
}

const std::vector<ValueInfo>& Model::inputs() const { return program_->inputs; }
const std::vector<ValueInfo>& Model::outputs() const { return program_->graph.declared_outputs; }

Device Model::device() const {
  if (!weights_.empty()) return weights_[0].device();
  return buffers_.empty() ? device_ : buffers_[0].device();
}

void Model::to(Device device) {
  Module::to(device);
  device_ = device;
}

void Model::visit_members(nn::MemberVisitor& visitor) {
  for (std::size_t i = 0; i < weights_.size(); ++i) visitor.visit(program_->weights[i].name, weights_[i]);
  for (std::size_t i = 0; i < buffers_.size(); ++i) visitor.visit(program_->buffers[i].name, buffers_[i]);
}

Tensors Model::forward(const Tensors& inputs) const {
  const Program& program = *program_;
  if (inputs.size() != program.inputs.size())
    fail<ValueError>(running, "it was given ", inputs.size(), " inputs; the model's are ", list_of(program.inputs));
  Device where = device();
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    check_input(program.inputs[i], inputs[i]);
    // Without weights it cannot tell that the module around it has moved.
    if (weights_.empty() && buffers_.empty() && !inputs[i].device().is_cpu()) where = inputs[i].device();
  }
  Values given;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].device().is_cpu() && inputs[i].device() != where) {
      fail<DeviceError>(running, "the input ", in_quotes(program.inputs[i].name), " is on ", inputs[i].device(),
                        " and the model on ", where, "; move one with to(device)");
    }
    given.emplace_back(inputs[i].to(where));
    if (program.input_elements[i]->widened) given.back().widened = program.input_elements[i];
  }

  Values slots(program.slot_count);
  Frame frame(slots, where, training() && program.trainable);
  for (const auto& [slot, value] : program.known) slots[slot] = value;
  const auto enter = [&](const Variable& place, const Parameter& variable) {
    slots[place.slot].tensor = variable.value();
    slots[place.slot].widened = place.widened;
  };
  for (std::size_t i = 0; i < weights_.size(); ++i) enter(program.weights[i], weights_[i]);
  for (std::size_t i = 0; i < buffers_.size(); ++i) {
    enter(program.buffers[i], buffers_[i]);
    if (frame.training) frame.buffers.emplace_back(program.buffers[i].slot, buffers_[i]);
  }
  try {
    Tensors outputs;
    for (const Value& value : frame.run(program.graph, std::move(given))) outputs.push_back(value.on(where));
    return outputs;
  } catch (const ShapeError&) {
    check_named_axes(program.inputs, inputs);
    throw;
  }
}

std::map<std::string, Tensor> Model::run(const std::map<std::string, Tensor>& inputs) const {
  const std::vector<ValueInfo>& declared = program_->inputs;
  for (const auto& [name, tensor] : inputs) {
    if (std::ranges::find(declared, name, &ValueInfo::name) == declared.end())
      fail<ValueError>(running, "there is no input ", in_quotes(name), "; the model's are ", list_of(declared));
  }
  Tensors ordered;
  for (const ValueInfo& info : declared) {
    const auto found = inputs.find(info.name);
    if (found == inputs.end())
      fail<ValueError>(running, "the input ", in_quotes(info.name), " is missing; it must be ", to_string(info));
    ordered.push_back(found->second);
  }
  const Tensors results = forward(ordered);
  std::map<std::string, Tensor> named;
  for (std::size_t i = 0; i < results.size(); ++i) named[outputs()[i].name] = results[i];
  return named;
}

Model load(const std::filesystem::path& path, const LoadOptions& options) {
  const std::string context = text("onnx.load: ", path_in_quotes(path), ": ");
  const os::MappedFile file(context, path);
  const std::filesystem::path own_folder = path.has_parent_path() ? path.parent_path() : ".";
  ExternalData external(options.data_folder.empty() ? own_folder : options.data_folder, path);
  return import_model(context, file.bytes(), external, options);
}

Model load(std::span<const std::byte> bytes, const LoadOptions& options) {
  ExternalData external(options.data_folder, {});
  return import_model("onnx.load: the model in memory: ", bytes, external, options);
}

}  // namespace frit::onnx
