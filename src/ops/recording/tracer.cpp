#include "ops/recording/tracer.hpp"

#include <unordered_map>

#include "frit/autograd.hpp"
#include "ops/recording/formula_op.hpp"

namespace frit::ops {
namespace {

using graph::NodeRef;
using tracing::Term;
using tracing::TraceStep;

constexpr Operation input_op{
    {"input", ComplexInputs::Converts}, [](Builder&, const Call&) -> Values {
      fail<ValueError>(
          "export: a value that depends on the model's inputs was read, and a trace has no such values. A branch on "
          "one, or a shape that depends on one (nonzero, a mask as an index), cannot be exported; use where. Nor can "
          "one be kept for later");
    }};

class Tracer;
thread_local Tracer* current = nullptr;

class Tracer {
 public:
  Tracer() {
    if (current != nullptr) fail<ValueError>("export: another export is tracing in this thread");
    current = this;
    ++tracer::count;
  }
  Tracer(const Tracer&) = delete;
  Tracer& operator=(const Tracer&) = delete;
  ~Tracer() {
    --tracer::count;
    current = nullptr;
  }

  int add(const Tensor& tensor) {
    trace.values.push_back(tensor.detach());
    return numbers_[node_of(tensor).get()] = static_cast<int>(trace.values.size()) - 1;
  }

  int number_of(const Tensor& tensor) {
    if (!tensor.defined()) return tracing::absent;
    const NodeRef& node = node_of(tensor);
    if (const auto known = numbers_.find(node.get()); known != numbers_.end()) return known->second;
    if (node->base().op != nullptr && node->base().order > start_)
      fail<ValueError>("export: the model uses a tensor that another thread computes");
    return trace.constants.emplace_back(add(tensor));
  }

  void add(TraceStep step, const Tensors& results) {
    for (const Tensor& result : results) step.outputs.push_back(add(result));
    trace.steps.push_back(std::move(step));
  }

  tracing::Trace trace;
  bool listens = true;

 private:
  std::unordered_map<const graph::Node*, int> numbers_;
  std::uint64_t start_ = graph::next_order();
};

class Pause {
 public:
  Pause() { current->listens = false; }
  Pause(const Pause&) = delete;
  Pause& operator=(const Pause&) = delete;
  ~Pause() { current->listens = true; }
};

// A node of its own. A call that changes nothing may do so only at this batch size, so it is a step all the same.
Tensor distinct(const Tensor& tensor) {
  const NodeRef& node = node_of(tensor);
  const NodeRef view = NodeRef::make(graph::State::View, node->shape, node->dtype, node->device);
  const Strides strides = layout_of(*node).strides;
  view->order = graph::next_order();
  view->attributes.append(strides.begin(), strides.end());
  if (node->is(graph::State::View)) view->scalars = node->scalars;
  view->inputs.push_back(NodeRef::share(&node->base()));
  Tensor result = tensor;
  detail::TensorAccess::set_node(result, view);
  return result;
}

// `numbers` has a bit for each operand that is a scalar.
std::vector<Term> terms_of(const kernel::Formula& formula, AxisMask numbers) {
  using Kind = kernel::Formula::Term::Kind;
  std::vector<Term> terms;
  for (const auto& term : formula.terms()) {
    if (term.kind == Kind::Input) {
      const bool is_number = has_axis(numbers, term.args[0]);
      const int place = std::popcount((is_number ? numbers : ~numbers) & (axis_bit(term.args[0]) - 1));
      terms.push_back({is_number ? Term::Kind::Scalar : Term::Kind::Input, {place}});
    } else {
      terms.push_back(
          {term.kind == Kind::Literal ? Term::Kind::Literal : Term::Kind::Apply, term.args, term.prim, term.literal});
    }
  }
  return terms;
}

}  // namespace

bool tracer::runs_here() { return current != nullptr; }
bool tracer::listens_here() { return current != nullptr && current->listens; }

void untraced(const std::function<void()>& compute) {
  std::optional<Pause> pause;
  if (tracer::is_listening()) pause.emplace();
  compute();
}

Tensors tracer::add_step(const Op& op, const Tensors& inputs, std::vector<std::int64_t> attributes,
                         const std::vector<Scalar>& scalars, const std::function<Tensors()>& compute) {
  const Pause pause;
  Tensors results = compute();
  for (Tensor& result : results) result = distinct(result);
  TraceStep step{
      .name = std::string(op.name), .kind = op.traced_as, .attributes = std::move(attributes), .scalars = scalars};
  for (const Tensor& input : inputs) step.inputs.push_back(current->number_of(input));
  current->add(std::move(step), results);
  return results;
}

void tracer::add_node(const graph::Node& call, const Tensors& results) {
  if (!current->listens) return;
  TraceStep step{.name = std::string(call.op->name),
                 .kind = call.op->traced_as,
                 .attributes = {call.attributes.begin(), call.attributes.end()},
                 .scalars = {call.scalars.begin(), call.scalars.end()}};
  for (const NodeRef& input : call.inputs) step.inputs.push_back(current->number_of(wrap(input)));
  if (const kernel::Formula* formula = FormulaOp::formula_of(static_cast<const Operation&>(*call.op)))
    step.formula = terms_of(*formula, decoded_attributes<tracing::FormulaAttributes>(call.attributes.begin()).numbers);
  current->add(std::move(step), results);
}

}  // namespace frit::ops

namespace frit::tracing {

Trace trace(const Function& function, const std::vector<Input>& inputs) {
  const NoGrad untaped;
  ops::Tracer tracer;
  Tensors arguments;
  for (const auto& [shape, dtype, device] : inputs) {
    const ops::Pause pause;
    check_shape("export", shape);
    tracer.add(arguments.emplace_back(ops::Record(ops::input_op, shape, dtype).on(device).submit()));
  }
  for (const Tensor& result : function(arguments)) {
    ops::node_of(result, "export");
    tracer.trace.outputs.push_back(tracer.number_of(result));
  }
  return std::move(tracer.trace);
}

}  // namespace frit::tracing
