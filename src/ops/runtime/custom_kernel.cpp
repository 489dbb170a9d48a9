#include "frit/custom_kernel.hpp"

#include <algorithm>
#include <cctype>
#include <list>
#include <set>

#include "core/placement.hpp"
#include "core/settings.hpp"
#include "frit/runtime.hpp"
#include "ops/recording/axes.hpp"
#include "ops/recording/formula_op.hpp"
#include "ops/recording/operation_with.hpp"
#include "ops/recording/tracer.hpp"

namespace frit {
namespace {

using kernel::Custom;
using namespace ops;

class Arguments final : public KernelArguments {
 public:
  Arguments(const Custom::Source& source, std::span<const Custom::Buffer> buffers, std::span<const Scalar> scalars)
      : source_(source), buffers_(buffers), scalars_(scalars) {}

  [[nodiscard]] const Shape& shape(std::string_view name) const override { return buffer(name).shape; }
  [[nodiscard]] DType dtype(std::string_view name) const override { return buffer(name).dtype; }
  [[nodiscard]] Scalar scalar(std::string_view name) const override {
    return scalars_[number(source_.scalars, name, "scalar")];
  }

 private:
  [[nodiscard]] std::size_t number(const std::vector<std::string>& names, std::string_view name,
                                   std::string_view kind) const {
    const auto found = std::ranges::find(names, name);
    if (found == names.end()) fail<ValueError>(source_.name, ": has no ", kind, " '", name, "'");
    return found - names.begin();
  }

  [[nodiscard]] const Custom::Buffer& buffer(std::string_view name, bool written) const {
    return buffers_[written ? source_.inputs.size() + number(source_.outputs, name, "output")
                            : number(source_.inputs, name, "input")];
  }
  [[nodiscard]] const Custom::Buffer& buffer(std::string_view name) const {
    return buffer(name, std::ranges::count(source_.outputs, name) > 0);
  }

  [[nodiscard]] std::span<std::byte> bytes(std::string_view name, DType as, bool written) const override {
    const auto& [data, shape, dtype] = buffer(name, written);
    const bool as_bits =
        is_floating(dtype) && dtype != widened(dtype) && is_unsigned(as) && item_size(as) == item_size(dtype);
    if (as != dtype && !as_bits) fail<DTypeError>(source_.name, ": '", name, "' is ", dtype, ", not ", as);
    return {static_cast<std::byte*>(data), numel(shape) * item_size(dtype)};
  }

  const Custom::Source& source_;
  std::span<const Custom::Buffer> buffers_;
  std::span<const Scalar> scalars_;
};

struct LaunchAttributes {
  std::int64_t threads, group_size;
  std::vector<DType> scalars;
  std::vector<Record::Part> outputs;
};

void check_names(const KernelDefinition& given) {
  if (given.inputs.size() > Custom::most_inputs || given.outputs.empty() || given.outputs.size() > Custom::most_outputs)
    fail<ValueError>(given.name, ": a kernel has at most ", Custom::most_inputs, " inputs, and 1 to ",
                     Custom::most_outputs, " outputs");
  std::set<std::string_view> taken{"index", "group", "thread", "args"};
  for (const auto* names : {&given.inputs, &given.outputs, &given.scalars}) {
    for (const std::string& name : *names) {
      const auto in_word = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
      if (name.empty() || std::isalpha(static_cast<unsigned char>(name[0])) == 0 ||
          !std::ranges::all_of(name, in_word) || !taken.insert(name).second)
        fail<ValueError>(given.name, ": the name '", name, "' is not an identifier, or is taken");
    }
  }
}

}  // namespace

struct CustomKernel::Definition : OperationWith<LaunchAttributes> {
  explicit Definition(KernelDefinition given)
      : OperationWith({}, lower_kernel),
        source{std::move(given.name),
               std::move(given.inputs),
               std::move(given.outputs),
               std::move(given.scalars),
               {std::move(given.wgsl_header), std::move(given.wgsl)},
               {std::move(given.cuda_header), std::move(given.cuda)}},
        gradient(std::move(given.gradient)) {
    name = source.name;
    description = text("the custom kernel ", name);
    if (!given.cpu) return;
    source.cpu = [this, function = std::move(given.cpu)](std::span<const Custom::Buffer> buffers,
                                                         std::span<const Scalar> scalars) {
      function(Arguments(source, buffers, scalars));
    };
  }

  static Values lower_kernel(Builder& builder, const Call& call, const LaunchAttributes& attributes) {
    Custom op{.source = &static_cast<const Definition&>(call.op).source,
              .first_scalar = call.scalars.empty() ? 0 : call.scalars[0].id,
              .threads = attributes.threads,
              .group_size = attributes.group_size};
    op.scalars = attributes.scalars;
    for (const Value& input : call.inputs) op.shapes.push_back(input.shape);
    std::vector<DType> results;
    for (const auto& [shape, dtype] : attributes.outputs) {
      results.push_back(dtype);
      op.shapes.push_back(shape);
    }
    return builder.custom(std::move(op), call.inputs, results);
  }

  void check_call(const Tensors& inputs, const KernelOptions& options) const {
    const auto check_count = [&](std::size_t given, std::size_t wanted, std::string_view kind) {
      if (given != wanted) fail<ValueError>(name, ": needs ", wanted, " ", kind, ", not ", given);
    };
    check_count(inputs.size(), source.inputs.size(), "inputs");
    check_count(options.scalars.size(), source.scalars.size(), "scalars");
    if (!options.outputs.empty() || inputs.empty())
      check_count(options.outputs.size(), source.outputs.size(), "outputs");
    if (options.group_size < 1 || options.group_size > 1024 || options.threads.value_or(1) < 1 ||
        options.threads > UINT32_MAX - 1024)
      fail<ValueError>(name, ": needs a group size from 1 to 1024, and from 1 to below 2^32 - 1024 threads");
  }

  void check_source(Device device) const {
    if (!kernel::capabilities(device).can_run(source))
      fail<DeviceError>(name, ": has no source for ", device, "; give one, or move the tensors");
  }

  // Runs the kernel if nothing with this signature has run.
  void compile(const std::string& signature, const Tensors& outputs) {
    std::unique_lock lock(mutex);
    if (compiled.contains(signature)) return;
    lock.unlock();
    try {
      eval(outputs);
    } catch (const OutOfMemory&) {
      throw;
    } catch (const DeviceLost&) {
      throw;
    } catch (const DeviceError& error) {
      fail<DeviceError>(name, ": ", error.what());
    }
    lock.lock();
    compiled.insert(signature);
  }

  Custom::Source source;
  std::string description;
  decltype(KernelDefinition::gradient) gradient;
  std::mutex mutex;
  std::set<std::string> compiled;
};

CustomKernel::CustomKernel(KernelDefinition definition) {
  static std::mutex mutex;
  static auto* const all = new std::list<Definition>;  // Plans know an operation by its address.
  check_names(definition);
  const std::scoped_lock lock(mutex);
  definition_ = &all->emplace_back(std::move(definition));
}

Tensors CustomKernel::operator()(const Tensors& inputs, const KernelOptions& options) const {
  Definition& op = *definition_;
  return traced(
      {op.description}, [&] { return TracedCall(inputs); },
      [&] {
        op.check_call(inputs, options);
        Device device = inputs.empty() ? default_device() : Device();
        std::string signature;
        for (const Tensor& input : inputs) {
          device = leading_device(device, node_of(input, op.name)->device);
          signature += to_string(input.dtype());
        }
        op.check_source(device);
        std::vector<Record::Part> parts;
        parts.reserve(options.outputs.size());
        for (const auto& [shape, dtype] : options.outputs) parts.push_back({shape, dtype});
        if (parts.empty()) parts.resize(op.source.outputs.size(), {inputs[0].shape(), inputs[0].dtype()});
        for (const Record::Part& part : parts) check_shape(op.name, part.shape);
        const std::int64_t threads = options.threads.value_or(std::max<std::int64_t>(numel(parts[0].shape), 1));

        LaunchAttributes attributes{threads, options.group_size, {}, parts};
        for (const Scalar scalar : options.scalars) {
          const DType dtype = is_inexact(scalar.dtype()) ? float32 : int32;
          check_fits(op.name, scalar,
                     kernel::capabilities(device).runs_host_functions ? component(scalar.dtype()) : dtype);
          attributes.scalars.push_back(dtype);
          signature += to_string(dtype);
        }
        for (const auto& [shape, dtype] : parts) {
          if (is_complex(dtype)) refuse_complex(op.name);
          check_placement(op.name, device, dtype);
          signature += text(dtype, numel(shape) == 0);
        }
        Record record(op, {}, parts[0].dtype, attributes);
        record.on(device);
        for (const Tensor& input : inputs) record.input(input);
        for (const Scalar scalar : options.scalars) record.scalar(scalar);
        const Tensors outputs = record.submit_tuple(parts);
        if (kernel::holds_for_a_target(device,
                                       [](const kernel::Features& target) { return !target.runs_host_functions; }))
          op.compile(text(signature, device, " ", options.group_size, threads % options.group_size == 0), outputs);
        return with_gradient(outputs, inputs, [&op, scalars = options.scalars](const GradientCall& call) {
          if (!op.gradient)
            fail<AutogradError>(op.name, ": the kernel has no gradient; give it one, or detach its inputs");
          return op.gradient(call, scalars);
        });
      });
}

}  // namespace frit
