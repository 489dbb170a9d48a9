// Factories, copies and random numbers.
#include <cmath>
#include <frit/random.hpp>

#include "table.hpp"

namespace frit::aten {
namespace {

using MaybeDType = std::optional<DType>;
using random::Generator;

TensorOptions made_as(MaybeDType dtype) { return {dtype ? *dtype : default_dtype(), current_device()}; }

DType dtype_for(Scalar value) {
  const Value number{.number = value, .dtype = value.dtype()};
  return common_dtype({number});
}

template <int value>
Tensor filled(const Shape& shape, MaybeDType dtype, IsStrided, OnFrit) {
  return full(shape, value, made_as(dtype));
}

Tensor full_like_of(const Handle& x, Scalar value, MaybeDType dtype, IsStrided, OnFrit, Ignored, Format) {
  return full(x.shape, value, {dtype.value_or(x.dtype), x.device()});
}

template <int value>
Tensor filled_like(const Handle& x, MaybeDType dtype, IsStrided, OnFrit, Ignored, Format format) {
  return full_like_of(x, value, dtype, {}, {}, {}, format);
}

template <int value>
Tensor new_filled(const Handle& x, const Shape& shape, MaybeDType dtype, IsStrided, OnFrit) {
  return full(shape, value, {dtype.value_or(x.dtype), x.device()});
}

Tensor counted(Scalar start, Scalar stop, Scalar step, MaybeDType dtype, IsStrided, OnFrit) {
  const bool is_whole = std::max({kind_of(start.dtype()), kind_of(stop.dtype()), kind_of(step.dtype())}) < 2;
  require(step.as<double>() > 0 ? stop.as<double>() >= start.as<double>() : stop.as<double>() <= start.as<double>());
  const TensorOptions options = made_as(!dtype && is_whole ? int64 : dtype);
  if (options.dtype == int64) return arange(start.as<Int>(), stop.as<Int>(), step.as<Int>(), options);
  return arange(start, stop, step, options);
}

Tensor converted(const Tensor& x, DType dtype) {
  if (x.dtype() == dtype) return detail::copied(x);
  return (is_complex(dtype) || dtype == bool_ ? x : real(x)).to(dtype);
}

void add_factories(Table& table) {
  // What is never written is never computed, so zeros cost nothing.
  table.add("zeros", filled<0>);
  table.add("ones", filled<1>);
  table.add("empty.memory_format", [](const Shape& shape, MaybeDType dtype, IsStrided, OnFrit, Ignored, Format) {
    return Results{Result::blank(shape, made_as(dtype))};
  });
  table.add("full", [](const Shape& shape, Scalar value, MaybeDType dtype, IsStrided, OnFrit) {
    return full(shape, value, made_as(dtype ? dtype : dtype_for(value)));
  });
  table.add("scalar_tensor",
            [](Scalar value, MaybeDType dtype, IsStrided, OnFrit) { return full({}, value, made_as(dtype)); });
  table.add("new_zeros", new_filled<0>);
  table.add("new_ones", new_filled<1>);
  table.add("arange.start_step", counted);
  table.add("arange.start", [](Scalar start, Scalar stop, MaybeDType dtype, IsStrided, OnFrit) {
    return counted(start, stop, 1, dtype, {}, {});
  });
  table.add("arange",
            [](Scalar stop, MaybeDType dtype, IsStrided, OnFrit) { return counted(0, stop, 1, dtype, {}, {}); });
  table.add("linspace", [](Scalar start, Scalar stop, Int count, MaybeDType dtype, IsStrided, OnFrit) {
    const TensorOptions options = made_as(dtype);
    require(is_floating(options.dtype.value()) && !is_complex(start.dtype()) && !is_complex(stop.dtype()));
    return linspace(start, stop, count, options);
  });
  table.add("eye", [](Int size, MaybeDType dtype, IsStrided, OnFrit) { return eye(size, made_as(dtype)); });
  table.add("eye.m", [](Int rows, Int columns, MaybeDType dtype, IsStrided, OnFrit) {
    return eye(rows, columns, made_as(dtype));
  });

  table.strides = Strides::LikeInputs;
  table.add("zeros_like", filled_like<0>);
  table.add("ones_like", filled_like<1>);
  table.add("full_like", full_like_of);
  table.add("zero", [](const Handle& x) { return zeros(x.shape, x.options()); });
  table.add("fill.Scalar fill.Tensor", [](const Handle& x, const Value& value) {
    require(value.rank != Value::Rank::Dimensioned);
    return value.is_number() ? full(x.shape, value.number, x.options())
                             : detail::copied(broadcast_to(converted(value.tensor, x.dtype), x.shape));
  });
  table.add("clone", [](const Handle& x, Format) { return detail::copied(value_of(x)); });
  table.add("_to_copy", [](const Handle& x, MaybeDType dtype, IsStrided, OnFrit, Ignored, Ignored, Format) {
    require(x.is_on_frit());
    return converted(value_of(x), dtype.value_or(x.dtype));
  });
  table.add("copy", [](const Handle& target, const Handle& source) {
    require(target.is_on_frit());
    Tensor value = value_of(source);
    require(value.device() == target.device() || value.numel() == 0);
    while (value.ndim() > std::ssize(target.shape) && value.size(0) == 1) value = squeeze(value, 0);
    value = broadcast_to(converted(value, target.dtype), target.shape);
    return target.is_negated() ? -value : detail::copied(value);
  });
}

random::Options drawn_like(const Handle& x, const Generator& generator) {
  return {x.shape, x.dtype, x.device(), generator};
}

// Complex numbers are drawn as two real ones.
template <class Draw>
Tensor drawn(random::Options options, const Draw& draw) {
  if (!is_complex(options.dtype.value_or(float32))) return draw(options);
  options.dtype = options.dtype == complex64 ? float32 : float64;
  const Tensor real = draw(options);
  return make_complex(real, draw(options));
}

Tensor integers_like(const Handle& x, Int low, std::optional<Int> high, const Generator& generator) {
  if (!high && x.dtype == bool_) high = 2;
  if (!high && is_integer(x.dtype))
    high = static_cast<Int>(std::min<std::uint64_t>(iinfo(x.dtype).max, INT64_MAX - 1)) + 1;
  if (!high) high = std::llround(2 / finfo(x.dtype).eps) + 1;
  return random::integers(low, *high, {x.shape, int64, x.device(), generator}).to(x.dtype);
}

Tensor normal_of(const Value& mean, const Value& deviation, const Generator& generator) {
  const DType dtype = common_dtype({mean, deviation});
  return random::normal(mean.in(dtype), deviation.in(dtype), {.dtype = dtype, .generator = generator});
}

Tensor permutation_of(Int count, const Generator& generator, MaybeDType dtype, IsStrided, OnFrit) {
  return random::permutation(count, {.device = current_device(), .generator = generator}).to(dtype.value_or(int64));
}

void add_random(Table& table) {
  table.add("uniform", [](const Handle& x, double low, double high, const Generator& generator) {
    if (low == high) return full(x.shape, low, x.options());
    return drawn(drawn_like(x, generator), [&](const auto& options) { return random::uniform(low, high, options); });
  });
  table.add("normal_functional", [](const Handle& x, double mean, double deviation, const Generator& generator) {
    if (is_complex(x.dtype)) deviation /= std::sqrt(2);
    return drawn(drawn_like(x, generator),
                 [&](const auto& options) { return random::normal(mean, deviation, options); });
  });
  table.add("normal.Tensor_float normal.float_Tensor normal.Tensor_Tensor", normal_of);
  table.add("exponential", [](const Handle& x, double rate, const Generator& generator) {
    require(rate > 0);
    return random::exponential(1 / rate, drawn_like(x, generator));
  });
  table.add("bernoulli.p bernoulli.Tensor", [](const Handle& x, const Value& p, const Generator& generator) {
    return random::bernoulli(p, {x.shape, bool_, x.device(), generator}).to(x.dtype);
  });
  table.add("bernoulli", [](const Tensor& p, const Generator& generator) {
    return random::bernoulli(p, {.generator = generator}).to(p.dtype());
  });
  table.add("random.from", integers_like);
  table.add("random.to",
            [](const Handle& x, Int high, const Generator& generator) { return integers_like(x, 0, high, generator); });
  table.add("random", [](const Handle& x, const Generator& generator) { return integers_like(x, 0, {}, generator); });
  table.add("poisson", [](const Tensor& rate, const Generator& generator) {
    return random::poisson(rate, {.generator = generator}).to(rate.dtype());
  });
  table.add("binomial", [](const Tensor& trials, const Tensor& p, const Generator& generator) {
    return random::binomial(trials, p, {.generator = generator}).to(trials.dtype());
  });
  table.add("_standard_gamma", [](const Tensor& concentration, const Generator& generator) {
    return maximum(random::gamma(concentration, 1, {.generator = generator}),
                   finfo(concentration.dtype()).smallest_normal);
  });
  table.add("_sample_dirichlet", [](const Tensor& concentration, const Generator& generator) {
    const FloatInfo limits = finfo(concentration.dtype());
    return clip(random::dirichlet(concentration, {.generator = generator}), limits.smallest_normal, 1 - limits.eps / 2);
  });

  table.strides = Strides::Contiguous;
  table.add("randperm.generator", permutation_of);
  table.add("randperm",
            [](Int count, MaybeDType dtype, IsStrided, OnFrit) { return permutation_of(count, {}, dtype, {}, {}); });
  table.add("multinomial",
            [](const Tensor& weights, Int count, bool replaces, const std::optional<Generator>& generator) {
              require((weights.ndim() == 1 || weights.ndim() == 2) && is_floating(weights.dtype()) && count > 0);
              return generator ? random::categorical(weights, count, replaces, *generator)
                               : multinomial(weights, count, replaces);
            });
}

}  // namespace

Tensor value_of(const Handle& x) {
  require(x.is_on_frit() || (x.is_on_cpu() && x.shape.empty()));
  return x.is_negated() ? -x.read() : x.read();
}

void add_creation(Table& table) {
  add_factories(table);
  add_random(table);
}

}  // namespace frit::aten
