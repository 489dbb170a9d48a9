#include "ops/recording/routine.hpp"

#include "core/dtype.hpp"
#include "core/settings.hpp"
#include "frit/ops/complex.hpp"
#include "ops/recording/tracer.hpp"
#include "plan/pairs.hpp"

namespace frit::ops {
namespace {

constexpr Operation to_pairs_op{{"pairs"}, [](Builder& builder, const Call& call) -> Values {
                                  const Value& real = call.inputs[0];
                                  const Value& imaginary = call.inputs[1];
                                  if (const std::optional<Value> pairs = plan::as_pairs(real, imaginary))
                                    return {*pairs};
                                  const Value pairs = builder.allocate(call.shape, call.dtype);
                                  const Strides strides(pairs.strides.begin(), pairs.strides.end() - 1);
                                  builder.write(pairs, real, strides, {});
                                  builder.write(pairs, imaginary, strides, {.constant = 1});
                                  return {pairs};
                                }};

constexpr Operation from_pairs_op{{"complex", ComplexInputs::Converts},
                                  [](Builder& builder, const Call& call) -> Values {
                                    const Strides dense = dense_strides(call.inputs[0].shape);
                                    const Strides strides(dense.begin(), dense.end() - 1);
                                    return {builder.strided(call.inputs[0], call.shape, strides),
                                            builder.strided(call.inputs[0], call.shape, strides, {.constant = 1})};
                                  }};

}  // namespace

Shape with_pair_axis(Shape shape) {
  shape.push_back(2);
  return shape;
}

Tensor to_pairs(const Tensor& x) {
  const Tensor real_part = real(x);
  const Tensor imaginary_part = imag(x);
  return Record(to_pairs_op, with_pair_axis(x.shape()), component(x.dtype()))
      .inputs({real_part, imaginary_part})
      .submit();
}

Tensor from_pairs(const Tensor& pairs) {
  const Shape shape(pairs.shape().begin(), pairs.shape().end() - 1);
  return Record(from_pairs_op, shape, complex_of(pairs.dtype())).input(pairs).submit();
}

Values RoutineOp::lower_routine(Builder& builder, const Call& call, const RoutineAttributes& attributes) {
  const auto& routine = static_cast<const RoutineOp&>(call.op);
  kernel::Routine op{.family = routine.family_,
                     .kind = routine.kind_,
                     .options = attributes.options,
                     .first_scalar = call.scalars.empty() ? 0 : call.scalars[0].id};
  for (const Value& input : call.inputs) op.shapes.push_back(input.shape);
  std::vector<DType> results;
  for (const auto& [shape, dtype] : attributes.outputs) {
    results.push_back(dtype);
    op.shapes.push_back(shape);
  }
  return builder.routine(std::move(op), call.inputs, results);
}

Tensors RoutineOp::operator()(const Tensors& inputs, const std::vector<Record::Part>& outputs, const Shape& options,
                              const std::vector<Scalar>& scalars) const {
  return traced(*this, [&] { return TracedCall(inputs); }, [&] { return record(inputs, outputs, options, scalars); });
}

Tensors RoutineOp::record(const Tensors& inputs, const std::vector<Record::Part>& outputs, const Shape& options,
                          const std::vector<Scalar>& scalars) const {
  std::vector<Record::Part> parts = outputs;
  for (auto& [shape, dtype] : parts) {
    if (is_complex(dtype)) shape.push_back(2);
    dtype = component(dtype);
  }
  Record record(*this, {}, parts[0].dtype, {options, parts});
  for (const Tensor& input : inputs) record.input(is_complex(input.dtype()) ? to_pairs(input.detach()) : input);
  for (const Scalar scalar : scalars) record.scalar(scalar);
  Tensors results = record.submit_tuple(parts);
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (is_complex(outputs[i].dtype)) results[i] = from_pairs(results[i]);
  }
  return results;
}

void count_cpu_fallback(std::string_view op, Device device) {
  if (device == Device()) return;
  if (settings().strict)
    fail<DeviceError>(op, ": runs on the CPU, not on ", device, ", which strict mode forbids; move the tensors");
  ++counters().cpu_fallbacks;
}

}  // namespace frit::ops
