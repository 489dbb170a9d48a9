// A call's inputs are its arguments and then the captured variables. Its forward graph gives the outputs, the new
// values of the variables that it writes, and the values that derivatives may read. A backward graph takes the inputs,
// those saved values and the outputs' gradients.
#include <algorithm>
#include <map>

#include "autograd/captured_graph.hpp"
#include "autograd/rerun.hpp"
#include "core/lru_cache.hpp"
#include "core/settings.hpp"
#include "frit/autocast.hpp"
#include "frit/compile.hpp"
#include "ops/recording/tracer.hpp"

namespace frit::detail {
namespace {

using autograd::Capture;
using autograd::CapturedGraph;
using autograd::tape_of;
using autograd::TapeNode;
using autograd::TapeRef;
using autograd::Variable;
using autograd::VariableRef;
using ops::node_of;
using Keys = std::vector<ops::RandomKey>;

constexpr std::string_view op_name = "a compiled function";

enum class OnTape : std::uint8_t { No, Leaf, Result };

OnTape on_tape(const Tensor& x) {
  return !x.requires_grad() ? OnTape::No : x.is_leaf() ? OnTape::Leaf : OnTape::Result;
}

bool is_like(const Tensor& a, const Tensor& b) {
  if (on_tape(a) != on_tape(b) || a.defined() != b.defined()) return false;
  if (!a.defined()) return !a.requires_grad() || tape_of(a)->shape == tape_of(b)->shape;
  const graph::Node& own = *node_of(a);
  const graph::Node& other = *node_of(b);
  return own.dtype == other.dtype && own.device == other.device && own.shape == other.shape;
}

template <class T>
bool is_same_object(const std::weak_ptr<T>& a, const std::shared_ptr<T>& b) {
  return !a.owner_before(b) && !b.owner_before(a);
}

// A variable that a recording reads, and what it took for granted about it.
struct Dependency {
  // It needs the variables' lock.
  [[nodiscard]] bool holds_for(const Variable& now, const Tensor& placeholder) const {
    if (!is_like(now, placeholder) || !is_same_object(backing, now.backing)) return false;
    return views.expired() || is_same_object(views, now.views.lock());  // Else they have gone over to another variable.
  }

  std::weak_ptr<Variable> variable;
  std::weak_ptr<const autograd::Backing> backing = {};
  std::weak_ptr<autograd::ViewedVariable> views = {};
};

// `x`, with a tape node of its own that leads to `edge`, so that a gradient by it is a partial one.
Tensor behind(const Tensor& x, const TapeRef& edge) {
  Tensor result = x.detach();
  if (!edge) return result;
  const TapeRef tape =
      TapeRef::make("alias", graph::Node(graph::State::Pending, edge->shape, edge->dtype, edge->device));
  tape->inputs.push_back(edge);
  tape->rule = autograd::pass_through;
  TensorAccess::set_tape(result, tape);
  return result;
}

// The gradient by each input that has one, for those of `outputs` that have a seed.
Tensors gradients(const Tensors& outputs, std::span<const Tensor> seeds, const Tensors& inputs, GradOptions options) {
  Tensors seeded;
  for (std::size_t i = 0; i < seeds.size(); ++i) {
    if (!seeds[i].defined()) continue;
    seeded.push_back(outputs[i]);
    options.seeds.push_back(seeds[i]);
  }
  Tensors wanted;
  std::ranges::copy_if(inputs, std::back_inserter(wanted), &Tensor::requires_grad);
  options.allow_unused = true;
  const Tensors found = grad(seeded, wanted, options);
  auto next = found.begin();
  Tensors all;
  for (const Tensor& input : inputs) all.push_back(input.requires_grad() ? *next++ : Tensor());
  return all;
}

}  // namespace

struct Recording::State {
  // What a call leaves for its backward pass, besides the saved tensors.
  struct Call {
    std::shared_ptr<const Function> uncompiled;
    Keys keys;
    Tensors unreached;  // The inputs' places on the tape, for those that no output leads to.
  };

  void record(const Function& function, const Tensors& arguments) {
    for (const Tensor& argument : arguments) inputs.push_back(capture.placeholder(argument));
    argument_count = arguments.size();
    outputs = function(Tensors(inputs));
    const std::vector<graph::NodeRef> kept = capture.close(outputs);
    Tensors results = outputs;
    for (const Capture::Captured& captured : capture.variables) add_variable(captured, results);
    find_gradient_paths();
    if (is_differentiable()) {
      for (const graph::NodeRef& node : kept) saved.push_back(ops::wrap(node));
    }
    results.insert(results.end(), saved.begin(), saved.end());
    forward = CapturedGraph(capture, inputs, results);
  }

  void add_variable(const Capture::Captured& captured, Tensors& results) {
    inputs.push_back(captured.placeholder);
    Dependency& dependency = dependencies.emplace_back(captured.variable);
    const VariableRef variable = captured.variable.lock();
    if (!variable) Capture::refuse("replaces a tensor that it did not make, instead of writing to it");
    if (tape_of(captured.copy) != tape_of(captured.placeholder))
      Capture::refuse("writes a value that requires a gradient to a tensor that it did not make");
    if (!is_like(captured.copy, captured.placeholder))
      Capture::refuse("changes the shape, dtype or device of a parameter or a buffer");
    if (captured.copy.defined() && !captured.copy.is(captured.placeholder)) {
      written.push_back(dependencies.size() - 1);
      results.push_back(captured.copy);
    }
    const std::scoped_lock lock(autograd::variables_mutex());
    dependency.backing = variable->backing;
    dependency.views = variable->views;
  }

  void find_gradient_paths() {
    std::map<std::uint64_t, const TapeNode*> reached;
    for (const Tensor& output : outputs) {
      if (const TapeRef& tape = tape_of(output)) reached[tape->order] = tape.get();
    }
    for (auto next = reached.end(); next != reached.begin();) {
      if ((--next)->first < capture.start())
        Capture::refuse("uses a tensor that requires a gradient, and is neither an argument nor a parameter");
      for (const TapeRef& input : next->second->inputs) {
        if (input) reached[input->order] = input.get();
      }
    }
    std::unordered_set<const TapeNode*> leading_to_input;
    for (const Tensor& input : inputs) {
      is_reached.push_back(input.requires_grad() && reached.contains(tape_of(input)->order));
      if (is_reached.back()) leading_to_input.insert(tape_of(input).get());
    }
    const auto leads_to_input = [&](const TapeRef& node) { return leading_to_input.contains(node.get()); };
    for (const auto& [order, node] : reached) {
      if (std::ranges::any_of(node->inputs, leads_to_input)) leading_to_input.insert(node);
    }
    for (Tensor& output : outputs) {
      if (!leads_to_input(tape_of(output))) output = output.detach();
    }
  }

  [[nodiscard]] bool is_differentiable() const { return std::ranges::any_of(outputs, &Tensor::requires_grad); }

  // Adds the variables' values, from one moment, to the arguments. False if one no longer fits.
  bool read_variables(Tensors& values, std::vector<VariableRef>& variables) const {
    variables.reserve(dependencies.size());
    for (const Dependency& dependency : dependencies) variables.push_back(dependency.variable.lock());
    const std::scoped_lock lock(autograd::variables_mutex());
    for (std::size_t i = 0; i < dependencies.size(); ++i) {
      if (!variables[i] || !dependencies[i].holds_for(*variables[i], inputs[argument_count + i])) return false;
      values.push_back(*variables[i]);
    }
    return true;
  }

  // Empty if the backward pass cannot be recorded.
  std::shared_ptr<const std::optional<CapturedGraph>> backward_for(std::span<const Tensor> seeds) {
    std::string key;
    for (const Tensor& seed : seeds) key += seed.defined() ? '1' : '0';
    if (auto known = backwards.find(key)) return known;
    const std::scoped_lock lock(capturing);
    if (auto known = backwards.find(key)) return known;
    auto made = std::make_shared<std::optional<CapturedGraph>>();
    const auto work = [&] {
      Tensors given = inputs;
      given.insert(given.end(), saved.begin(), saved.end());
      for (const Tensor& seed : seeds) given.push_back(capture.placeholder(seed.detach()));
      const Tensors found = gradients(outputs, std::span(given).last(seeds.size()), inputs, {.retain_graph = true});
      made->emplace(capture, given, found);
    };
    try {
      capture.run([&] { around_backward ? around_backward(work) : work(); });
    } catch (const CompileError&) {
      made->reset();
    }
    backwards.insert(key, made);
    return made;
  }

  // Runs the function uncompiled, on the values and with the random numbers of the call, and drops its writes.
  Tensors gradients_by_rerun(const autograd::Backward& backward, std::span<const Tensor> seeds, Call call) const {
    Tensors own_inputs;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      Tensor& input = own_inputs.emplace_back(behind(backward.saved[i], backward.node->inputs[i]));
      if (!is_reached[i]) TensorAccess::set_tape(input, tape_of(call.unreached[i]));
    }
    std::vector<VariableRef> variables;
    variables.reserve(dependencies.size());
    for (const Dependency& dependency : dependencies) variables.push_back(dependency.variable.lock());
    autograd::FirstRun no_first_run;
    autograd::Rerun rerun(no_first_run);
    for (std::size_t i = 0; i < variables.size(); ++i) {
      const std::scoped_lock lock(autograd::variables_mutex());
      if (variables[i]) rerun.value_of(*variables[i]) = own_inputs[argument_count + i];
    }
    Tensors again;
    {
      const GradMode mode(grad_mode);
      const Autocast precision(autocast, float8);
      const ops::DrawLog draws(call.keys, true);
      again =
          (*call.uncompiled)({own_inputs.begin(), own_inputs.begin() + static_cast<std::ptrdiff_t>(argument_count)});
    }
    const auto have_one_shape = [](const Tensor& a, const Tensor& b) {
      return a.defined() == b.defined() && (!a.defined() || a.shape() == b.shape());
    };
    if (!std::ranges::equal(again, outputs, have_one_shape))
      fail<AutogradError>("compile: the function did something else when it ran again for its derivative");
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (!is_reached[i]) own_inputs[i] = {};
    }
    return gradients(again, seeds, own_inputs, {.create_graph = is_grad_enabled()});
  }

  Tensors gradients_of(const autograd::Backward& backward, const Call& call) {
    Tensors seeds(backward.parts.begin(), backward.parts.end());
    seeds.resize(outputs.size());
    const auto graph = !is_grad_enabled() && is_possible() ? backward_for(seeds) : nullptr;
    if (!graph || !*graph) return gradients_by_rerun(backward, seeds, call);
    seeds.insert(seeds.begin(), backward.saved.begin(), backward.saved.end());
    return (*graph)->call(seeds, call.keys);
  }

  Capture capture;
  Around around_backward;
  bool grad_mode = is_grad_enabled();
  std::optional<DType> autocast = autocast_dtype();
  Float8 float8 = autocast_float8();
  std::size_t argument_count = 0;
  std::vector<Dependency> dependencies;
  std::vector<std::size_t> written;  // Among those.
  // These three depend on placeholders. The outputs keep the tape from which backward passes are recorded.
  Tensors inputs, outputs, saved;
  std::vector<bool> is_reached;  // By input: whether an output's tape leads to it.
  CapturedGraph forward;
  // By the outputs that have a gradient. Zeros for the others would cost work, and could make NaN.
  LruCache<std::optional<CapturedGraph>> backwards{16};
  std::mutex capturing;
};

bool Recording::is_possible() {
  return !settings().eager.load(std::memory_order_relaxed) && !settings().detect_nan.load(std::memory_order_relaxed) &&
         !autograd::Watch::is_active() && !ops::tracer::is_present();
}

std::string Recording::signature(const Tensors& arguments) {
  const std::optional<DType> autocast = autocast_dtype();
  SmallVector<std::int64_t, 64> words{
      kernel::id_of(default_device()),
      autocast ? static_cast<std::int64_t>(*autocast) | static_cast<std::int64_t>(autocast_float8()) << 8 : -1,
      reinterpret_cast<std::intptr_t>(kernel::cross_compiler()),
      int{is_grad_enabled()} | int{settings().deterministic} << 1 | int{settings().tf32_matmul} << 2 |
          int{settings().tf32_convolution} << 3};
  words.reserve(4 + 4 * arguments.size());
  for (const Tensor& argument : arguments) {
    if (!argument.defined()) {
      words.push_back(-1);
      continue;
    }
    const graph::Node& node = *node_of(argument);
    words.push_back(static_cast<std::int64_t>(on_tape(argument)) | static_cast<std::int64_t>(node.dtype) << 8 |
                    static_cast<std::int64_t>(node.shape.size()) << 16 |
                    static_cast<std::int64_t>(kernel::id_of(node.device)) << 24);
    words.append(node.shape.begin(), node.shape.end());
  }
  return {reinterpret_cast<const char*>(words.data()), words.size() * sizeof(std::int64_t)};
}

std::optional<Alias> Recording::variable_for(const Tensor& value) {
  const Capture* const capture = Capture::current();
  std::optional<Alias> alias;
  if (capture != nullptr && node_of(value)->order < capture->start()) Capture::suspended([&] { alias.emplace(value); });
  return alias;
}

void Recording::refuse(const std::string& what) { Capture::refuse(what); }

Recording::Recording(const Function& function, const Tensors& arguments, Around around_backward)
    : state_(std::make_shared<State>()) {
  state_->around_backward = std::move(around_backward);
  state_->capture.run([&] { state_->record(function, arguments); });
}

std::optional<Tensors> Recording::replay(const Tensors& arguments,
                                         const std::shared_ptr<const Function>& uncompiled) const {
  const State& state = *state_;
  Tensors inputs;
  inputs.reserve(state.inputs.size());
  inputs.assign(arguments.begin(), arguments.end());
  std::vector<VariableRef> variables;
  if (!state.read_variables(inputs, variables)) return std::nullopt;
  Keys keys;
  for (const Capture::Draw& draw : state.capture.draws) keys.push_back(draw());

  Tensors results = state.forward.call(inputs, keys);
  const auto outputs_end = results.begin() + std::ssize(state.outputs);
  auto next = outputs_end;
  for (const std::size_t i : state.written) variables[i]->update(node_of(*next++));
  if (state.is_differentiable()) {
    State::Call call{uncompiled, std::move(keys), Tensors(inputs.size())};
    SmallVector<TapeRef, 2> edges;
    SmallVector<Tensor, 2> saved;
    edges.reserve(inputs.size());
    saved.reserve(inputs.size() + state.saved.size());
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      edges.push_back(state.is_reached[i] ? tape_of(inputs[i]) : TapeRef());
      if (!state.is_reached[i]) TensorAccess::set_tape(call.unreached[i], tape_of(inputs[i]));
      saved.push_back(std::move(inputs[i]));
    }
    saved.append(std::make_move_iterator(next), std::make_move_iterator(results.end()));
    Tensor joint = *std::ranges::find_if(results, &Tensor::defined);
    autograd::attach(joint, op_name, std::move(edges), std::move(saved),
                     [state = state_, call = std::move(call)](const autograd::Backward& backward) {
                       if (backward.memo.empty()) backward.memo = state->gradients_of(backward, call);
                       return std::move(backward.memo[backward.input]);
                     });
    tape_of(joint)->saved_result = 0;
    for (std::size_t i = 0; i < state.outputs.size(); ++i) {
      if (state.outputs[i].requires_grad()) autograd::attach_part(results[i], tape_of(joint), i);
    }
  }
  results.erase(outputs_end, results.end());
  return results;
}

bool Recording::has_shared_write(const Tensors& arguments, const std::vector<std::size_t>& written) const {
  const State& state = *state_;
  Tensors inputs = arguments;
  std::vector<VariableRef> variables;
  if (!state.read_variables(inputs, variables)) return false;
  const auto base_of = [&](std::size_t i) { return inputs[i].defined() ? &node_of(inputs[i])->base() : nullptr; };
  std::vector<const graph::Node*> bases;
  bases.reserve(inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) bases.push_back(base_of(i));
  // Two variables may hold one node, as after `clone`, but the recording knows them apart.
  const std::span<const graph::Node*> of_arguments = std::span(bases).first(arguments.size());
  std::ranges::sort(of_arguments);
  for (const std::size_t i : state.written) {
    if (std::ranges::binary_search(of_arguments, base_of(arguments.size() + i))) return true;
  }
  std::ranges::sort(bases);
  return std::ranges::any_of(written,
                             [&](std::size_t i) { return std::ranges::equal_range(bases, base_of(i)).size() > 1; });
}

bool Recording::writes_variables() const { return !state_->written.empty(); }
bool Recording::calls_modules() const { return state_->capture.calls_modules; }

}  // namespace frit::detail
