#include "onnx/export/program.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/shape.hpp"
#include "core/text.hpp"

namespace frit::onnx::exporting {
namespace {

using tracing::Trace;
using tracing::TraceStep;

// Neighbours, so that the difference between their traces is the slope. At 1, operations take short cuts.
constexpr std::int64_t first_batch = 2;
constexpr std::int64_t second_batch = 3;
constexpr std::int64_t largest_batch = 1 << 20;

constexpr std::string_view remedy = ". Make the model treat all batch sizes alike, or turn dynamic_batch off";

struct Sample {
  std::int64_t batch;
  Trace trace;
};

// The inputs at any batch size.
class Batches {
 public:
  Batches(const Tensors& examples, const ExportOptions& options) : axes_(examples.size()) {
    if (!options.batch_axes.empty() && options.batch_axes.size() != examples.size())
      fail<ValueError>("export: there are ", options.batch_axes.size(), " batch axes for ", examples.size(), " inputs");
    for (std::size_t i = 0; i < examples.size(); ++i) {
      const Tensor& x = examples[i];
      if (!x.defined()) fail<ValueError>("export: example input ", i, " is undefined");
      inputs_.push_back({x.shape(), x.dtype(), x.device()});
      if (!options.dynamic_batch) continue;
      if (options.batch_axes.empty()) {
        if (x.ndim() > 0 && x.size(0) == size_.value_or(x.size(0))) mark(i, 0);
      } else if (const std::optional<std::int64_t> axis = options.batch_axes[i]) {
        mark(i, *axis);
      }
    }
  }

  // The examples' own, if there is a batch axis.
  [[nodiscard]] std::optional<std::int64_t> size() const { return size_; }
  [[nodiscard]] const std::vector<tracing::Input>& given() const { return inputs_; }

  [[nodiscard]] std::vector<tracing::Input> at(std::int64_t batch) const {
    std::vector<tracing::Input> inputs = inputs_;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (const std::optional<std::int64_t> axis = axes_[i]) inputs[i].shape[*axis] = batch;
    }
    return inputs;
  }

 private:
  void mark(std::size_t input, std::int64_t axis) {
    const Shape& shape = inputs_[input].shape;
    if (axis < -std::ssize(shape) || axis >= std::ssize(shape))
      fail<AxisError>("export: input ", input, " of shape ", shape, " has no axis ", axis);
    if (axis < 0) axis += std::ssize(shape);
    if (size_ && shape[axis] != *size_)
      fail<ShapeError>("export: the examples have batches of ", *size_, " and of ", shape[axis]);
    axes_[input] = axis;
    size_ = shape[axis];
  }

  std::vector<tracing::Input> inputs_;
  std::vector<std::optional<std::int64_t>> axes_;
  std::optional<std::int64_t> size_;
};

void refuse_draws(const Trace& trace) {
  for (const TraceStep& step : trace.steps) {
    if (step.kind == TracedAs::RandomDraw)
      fail<ValueError>("export: the model draws random numbers (", step.name,
                       "); turn that off, or make the numbers an input");
  }
}

bool have_same_bits(const Tensor& a, const Tensor& b) {
  if (a.is(b)) return true;
  if (a.shape() != b.shape()) return false;
  return a.numel() == 0 || std::memcmp(a.host_data().get(), b.host_data().get(), a.numel() * item_size(a.dtype())) == 0;
}

// Raises unless only their numbers differ.
void compare(const Sample& first, const Sample& second) {
  const Trace& a = first.trace;
  const Trace& b = second.trace;
  const auto refuse = [&](const auto&... difference) {
    fail<ValueError>("export: the model differs between batch sizes ", first.batch, " and ", second.batch, ": ",
                     difference..., remedy);
  };
  const auto alike = [&](int i, int j) {
    return i == j && (i == tracing::absent ||
                      (a.values[i].dtype() == b.values[j].dtype() && a.values[i].ndim() == b.values[j].ndim()));
  };
  for (std::size_t i = 0; i < std::min(a.steps.size(), b.steps.size()); ++i) {
    const TraceStep& one = a.steps[i];
    const TraceStep& other = b.steps[i];
    if (one.name != other.name || one.kind != other.kind)
      refuse("operation ", i, " is ", one.name, " in one and ", other.name, " in the other");
    if (!std::ranges::equal(one.inputs, other.inputs, alike) ||
        !std::ranges::equal(one.outputs, other.outputs, alike) || one.formula != other.formula ||
        one.attributes.size() != other.attributes.size() || one.scalars.size() != other.scalars.size())
      refuse("operation ", i, ", ", one.name, ", has other operands, or a result of another rank");
  }
  if (a.steps.size() != b.steps.size()) refuse("it has ", a.steps.size(), " and ", b.steps.size(), " operations");
  if (!std::ranges::equal(a.outputs, b.outputs, alike)) refuse("it returns other values");
  for (const int constant : a.constants) {
    if (!have_same_bits(a.values[constant], b.values[constant]))
      refuse("a tensor of shape ", a.values[constant].shape(), " that it takes from memory is not the same");
  }
}

// The line through what `read` finds in the first two samples, if all the others lie on it.
template <class Read>
Size fit(const std::vector<Sample>& samples, std::string_view what, const TraceStep& step, Read read) {
  const std::int64_t first = read(samples[0].trace);
  if (std::ranges::all_of(samples, [&](const Sample& sample) { return read(sample.trace) == first; })) return first;
  const auto is_small = [&](const Sample& sample) {
    return std::abs(static_cast<double>(read(sample.trace))) < 0x1p41;  // So that nothing below overflows.
  };
  if (is_small(samples[0]) && is_small(samples[1])) {
    const std::int64_t slope = read(samples[1].trace) - first;
    const Size line(first - slope * first_batch, slope);
    const auto is_on_line = [&](const Sample& sample) {
      return read(sample.trace) == line.constant + slope * sample.batch;
    };
    if (std::ranges::all_of(samples, is_on_line)) return line;
  }
  std::string found;
  for (const Sample& sample : samples) append_item(found, text(read(sample.trace), " at ", sample.batch));
  fail<ValueError>("export: ", what, " of ", step.name, " is not linear in the batch size: it is ", found, remedy);
}

std::optional<Size> fit_scalar(const std::vector<Sample>& samples, std::size_t step, std::size_t place) {
  const auto read = [&](const Trace& trace) { return trace.steps[step].scalars[place]; };
  const Scalar first = read(samples[0].trace);
  const auto is_same = [&](const Sample& sample) {
    const Scalar own = read(sample.trace);
    if (own.dtype() != first.dtype()) return false;
    if (own.dtype() < float32) return own.as<std::int64_t>() == first.as<std::int64_t>();
    return own.as<double>() == first.as<double>() || (std::isnan(own.as<double>()) && std::isnan(first.as<double>()));
  };
  if (std::ranges::all_of(samples, is_same)) return {};
  const TraceStep& call = samples[0].trace.steps[step];
  for (const Sample& sample : samples) {
    const auto number = read(sample.trace).as<double>();
    if (number != std::trunc(number) || !(std::abs(number) < 0x1p53))
      fail<ValueError>("export: an argument of ", call.name, " changes with the batch size, and at ", sample.batch,
                       " it is ", number, ", not a whole number. Divide by the size in place of multiplying by a ",
                       "fraction, or turn dynamic_batch off");
  }
  return fit(samples, "an argument", call, [&](const Trace& trace) { return read(trace).as<std::int64_t>(); });
}

Program generalize(std::vector<Sample> samples) {
  const Trace& trace = samples[0].trace;
  Program program;
  program.shapes.resize(trace.values.size());
  const auto fit_shape = [&](std::size_t value, const TraceStep& step) {
    for (std::size_t axis = program.shapes[value].size(); axis < trace.values[value].shape().size(); ++axis) {
      program.shapes[value].push_back(
          fit(samples, "a size", step, [&](const Trace& own) { return own.values[value].shape()[axis]; }));
    }
  };
  for (std::size_t i = 0; i < trace.steps.size(); ++i) {
    const TraceStep& step = trace.steps[i];
    Program::Numbers& numbers = program.numbers.emplace_back();
    for (const int output : step.outputs) fit_shape(output, step);
    for (std::size_t j = 0; j < step.attributes.size(); ++j)
      numbers.attributes.push_back(
          fit(samples, "an argument", step, [&](const Trace& own) { return own.steps[i].attributes[j]; }));
    for (std::size_t j = 0; j < step.scalars.size(); ++j) numbers.scalars.push_back(fit_scalar(samples, i, j));
  }
  for (std::size_t value = 0; value < trace.values.size(); ++value) fit_shape(value, {.name = "an input"});
  program.trace = std::move(samples[0].trace);
  return program;
}

}  // namespace

Program trace_program(const Forward& forward, const Tensors& examples, const ExportOptions& options) {
  if (options.verified_batch <= second_batch || options.verified_batch > largest_batch)
    fail<ValueError>("export: verified_batch is ", options.verified_batch, ", not between 4 and ", largest_batch);
  const Batches batches(examples, options);
  const std::optional<std::int64_t> given = batches.size();
  // With a batch axis this trace is dropped, since a model may build tables at its first call.
  Trace first = tracing::trace(forward, batches.given());
  refuse_draws(first);
  if (!given) return generalize({{0, std::move(first)}});

  std::vector<std::int64_t> sizes{first_batch, second_batch, options.verified_batch};
  if (*given > 0 && *given <= largest_batch && std::ranges::count(sizes, *given) == 0) sizes.push_back(*given);
  std::vector<Sample> samples;
  for (const std::int64_t batch : sizes) {
    try {
      samples.push_back({batch, tracing::trace(forward, batches.at(batch))});
    } catch (const Error& error) {
      fail<ValueError>("export: the model fails at batch size ", batch, ": ", error.what(),
                       ". Check batch_axes and verified_batch, or turn dynamic_batch off");
    }
    refuse_draws(samples.back().trace);
    compare(samples.front(), samples.back());
  }
  return generalize(std::move(samples));
}

}  // namespace frit::onnx::exporting
