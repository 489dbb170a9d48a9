
#include "core/text.hpp"
#include "frit/autocast.hpp"
#include "frit/ops.hpp"
#include "frit/runtime.hpp"
#include "ops/recording/record.hpp"
#include "ops/recording/tracer.hpp"
#include "quant/layout.hpp"
#include "quant/levels.hpp"

namespace frit::quant {
namespace {

using kernel::QuantizedMatmul;

void check_part(std::string_view name, const Tensor& part, const Shape& shape, DType dtype, Device device) {
  if (!part.defined()) fail<ValueError>("QuantizedMatrix: the ", name, " are missing");
  if (part.dtype() != dtype)
    fail<DTypeError>("QuantizedMatrix: the ", name, " must be ", dtype, ", not ", part.dtype());
  if (part.shape() != shape)
    fail<ShapeError>("QuantizedMatrix: the ", name, " must have shape ", shape, ", not ", part.shape());
  if (part.device() != device)
    fail<DeviceError>("QuantizedMatrix: the ", name, " are on ", part.device(), ", and the codes on ", device);
}

// Applies `change` to each part of a matrix.
template <class Change>
QuantizedMatrix with_parts(const QuantizedMatrix& weight, const Shape& shape, Change change) {
  return {shape, weight.scheme(), change(weight.codes()), change(weight.scales()),
          weight.zero_points().defined() ? change(weight.zero_points()) : Tensor()};
}

// Where each code of a word starts. Neighbours lie in the two halves, as 16-bit multipliers take them.
Tensor shifts_of(std::int64_t bits, Device device) {
  const Tensor step = arange(32 / bits, {int32, device});
  return (step & 1) * 16 + bitwise_right_shift(step, 1) * bits;
}

// The codes of [..., words], in their order, over the last axes.
Tensor codes_in(const Tensor& words, const QuantizedMatmul& sizes) {
  const Tensor shifts = shifts_of(sizes.wide_bits(), words.device());
  if (sizes.bits == sizes.wide_bits())
    return bitwise_right_shift(expand_dims(words, -1), shifts) & ((1 << sizes.bits) - 1);
  Shape shape = words.shape();
  shape.back() /= sizes.bits;
  shape.push_back(sizes.bits);
  const Tensors planes = split_at(reshape(words, shape), {4}, -1);
  const auto bits_in = [&](const Tensor& plane, std::int64_t count) {
    const Tensor starts = expand_dims(arange(8 / count, {int32, words.device()}) * count, -1) + shifts;
    return flatten(bitwise_right_shift(expand_dims(expand_dims(plane, -1), -1), starts) & ((1 << count) - 1), -3);
  };
  return bits_in(planes[0], 4) + bits_in(planes[1], sizes.bits - 4) * 16;
}

// The float16 numbers in the low or the high half of each word.
Tensor half_in(const Tensor& words, int half) {
  const Tensor bits = bitwise_right_shift(words, 16 * half);
  const Tensor exponent = bitwise_right_shift(bits, 10) & 31;
  const Tensor magnitude = (bits & 1023) + minimum(exponent, 1) * 1024;
  return where((bits & 0x8000) != 0, -magnitude, magnitude).to(float32) *
         bitwise_left_shift(1, maximum(exponent, 1)).to(float32) * 0x1p-25;
}

// Each group's scale, or with `kind` 1 its offset, as [..., groups, 1].
Tensor factors_in(const Tensor& scales, const QuantizedMatmul& sizes, int kind) {
  if (sizes.format != QuantizedMatmul::Format::KQuant)
    return expand_dims(sizes.packs_scales() ? half_in(scales, kind) : scales, -1);
  Shape shape = scales.shape();
  shape.back() /= QuantizedMatmul::block_words;
  shape.push_back(QuantizedMatmul::block_words);
  const Tensor blocks = expand_dims(reshape(scales, shape), -1);
  const std::int64_t words = QuantizedMatmul::block / sizes.group / 4;
  const Tensor raised = bitwise_left_shift(blocks[{ellipsis, Slice{1 + kind * words, 1 + (kind + 1) * words}, Slice{}}],
                                           arange(24, -8, -8, {int32, scales.device()}));
  const Tensor factors = bitwise_right_shift(raised, 24) * half_in(blocks[{ellipsis, Slice{0, 1}, Slice{}}], kind);
  return expand_dims(flatten(factors, -3), -1);
}

// The elements of rows whose parts are [..., words] and [..., groups].
Tensor expand(const Tensor& codes, const Tensor& scales, const Tensor& zero_points, const QuantizedMatrix& weight) {
  const QuantizedMatmul sizes = sizes_of(weight.shape(), weight.scheme());
  Shape grouped = scales.shape();
  grouped.back() = sizes.groups();
  grouped.push_back(sizes.group);
  const Tensor levels = reshape(codes_in(codes, sizes), grouped);
  const Tensor centred = zero_points.defined() ? levels - expand_dims(zero_points, -1) : levels - sizes.middle_code();
  Tensor values = centred.to(float32) * factors_in(scales, sizes, 0);
  if (sizes.has_offsets()) values = values + factors_in(scales, sizes, 1);
  return flatten(values, -2)[{ellipsis, Slice{0, weight.shape()[1]}}];
}

bool is_in_gguf(const Scheme& scheme) {
  const bool is_small = scheme.bits == 4 || scheme.bits == 5;
  if (scheme.format == Format::KQuant && scheme.bits == 6) return scheme.group_size == 16;
  return scheme.group_size == 32 && (is_small || (scheme.format == Format::Symmetric && scheme.bits == 8));
}

QuantizedMatrix quantize_slice(const Tensor& weight, const Scheme& scheme) {
  const QuantizedMatmul sizes = sizes_of(weight.shape(), scheme);
  const Tensor groups =
      reshape(pad(weight.to(float32), {{0, sizes.tiles() * tile - sizes.n}, {0, sizes.k - weight.size(1)}}),
              {sizes.tiles(), tile, sizes.groups(), sizes.group});
  const int top = (1 << scheme.bits) - 1;
  // With 8 bits the error is too small to be worth a search.
  const Levels fitted = sizes.has_zero_points() ? fit_4_bit_levels(groups)
                                                : Levels{max(abs(groups), -1, {.keepdims = true}) / (top / 2), {}};
  const Tensor scales = fitted.scales.to(bfloat16);
  const Tensor step = where(scales == 0, 1, scales.to(float32));
  const Tensor points = sizes.has_zero_points() ? fitted.zero_points : full_like(step, sizes.middle_code());
  const Tensor levels = minimum(maximum(round(groups / step) + points, sizes.has_zero_points() ? 0 : 1), top).to(int32);
  const Tensor codes = sum(bitwise_left_shift(reshape(levels, {sizes.tiles(), tile, sizes.words(), sizes.per_word()}),
                                              shifts_of(scheme.bits, weight.device())),
                           -1, {.dtype = int32});
  const auto tiled = [](const Tensor& part) { return contiguous(transpose(flatten(part, 2), 1, 2)); };
  return {weight.shape(), scheme, tiled(codes), tiled(scales),
          sizes.has_zero_points() ? tiled(points.to(uint8)) : Tensor()};
}

}  // namespace

QuantizedMatmul sizes_of(const Shape& shape, const Scheme& scheme) {
  if (scheme.format != Format::Frit) {
    if (!is_in_gguf(scheme))
      fail<ValueError>("that format has no ", scheme.bits, " bits in groups of ", scheme.group_size);
  } else if (scheme.bits != 4 && scheme.bits != 8) {
    fail<ValueError>("quantization takes 8 or 4 bits, not ", scheme.bits);
  } else if (scheme.group_size < 32 || scheme.group_size > 128 || scheme.group_size % 32 != 0) {
    fail<ValueError>("quantization takes groups of 32, 64, 96 or 128, not ", scheme.group_size);
  }
  check_shape("quantization", shape);
  if (shape.size() != 2 || numel(shape) == 0)
    fail<ShapeError>("quantization needs a matrix that is not empty, not shape ", shape);
  return {.n = shape[0],
          .k = round_up(shape[1], scheme.format == Format::KQuant ? QuantizedMatmul::block : scheme.group_size),
          .bits = scheme.bits,
          .group = scheme.group_size,
          .format = static_cast<QuantizedMatmul::Format>(scheme.format)};
}

std::int64_t rows_at_a_time(const Shape& shape) {
  constexpr std::int64_t most_elements = 1 << 22;
  return round_up(ceil_div(most_elements, shape[1]), tile);
}

QuantizedMatrix rows_of(const QuantizedMatrix& weight, std::int64_t first, std::int64_t end) {
  return with_parts(weight, {end - first, weight.shape()[1]},
                    [&](const Tensor& part) { return part[Slice{first / tile, ceil_div(end, tile)}]; });
}

QuantizedMatrix::QuantizedMatrix(const Shape& shape, const Scheme& scheme, Tensor codes, Tensor scales,
                                 Tensor zero_points)
    : shape_(shape),
      scheme_(scheme),
      codes_(std::move(codes)),
      scales_(std::move(scales)),
      zero_points_(std::move(zero_points)) {
  const QuantizedMatmul sizes = sizes_of(shape, scheme);
  const Device place = codes_.defined() ? codes_.device() : Device();
  check_part("codes", codes_, {sizes.tiles(), sizes.words(), tile}, int32, place);
  check_part("scales", scales_, {sizes.tiles(), sizes.scales(), tile}, dtype_of_scales(scheme), place);
  if (scales_.requires_grad()) fail<AutogradError>("QuantizedMatrix: there is no gradient for the scales; detach them");
  if (sizes.has_zero_points()) {
    check_part("zero points", zero_points_, scales_.shape(), uint8, place);
  } else if (zero_points_.defined()) {
    fail<ValueError>(
        "QuantizedMatrix: ", scheme.format == Format::Frit ? "8-bit codes are symmetric, and" : "GGUF's formats",
        " have no zero points");
  }
}

QuantizedMatrix QuantizedMatrix::to(Device device) const {
  return with_parts(*this, shape_, [&](const Tensor& part) { return part.to(device); });
}

QuantizedMatrix quantize(const Tensor& weight, const Scheme& scheme) {
  ops::require_floating("quantize", weight);
  if (scheme.format != Format::Frit) fail<ValueError>("quantize: GGUF's formats are only read");
  sizes_of(weight.shape(), scheme);
  const Autocast off(std::nullopt);
  std::vector<QuantizedMatrix> slices;
  const std::int64_t rows = rows_at_a_time(weight.shape());
  for (std::int64_t first = 0; first < weight.size(0); first += rows) {
    slices.push_back(quantize_slice(weight.detach()[Slice{first, first + rows}], scheme));
    if (!all(isfinite(slices.back().scales())).item<bool>())
      fail<ValueError>("quantize: the weight holds a NaN or an infinity, or a number too large for float32");
  }
  const QuantizedMatrix result = concat_rows(slices);
  slices.clear();
  eval(result.codes());
  return result;
}

Tensor dequantize(const QuantizedMatrix& weight) {
  static constexpr Op op{.name = "dequantize", .traced_as = TracedAs::Dequantize};
  const auto describe = [&] { return ops::TracedCall({weight.codes(), weight.scales(), weight.zero_points()}); };
  return ops::traced(op, describe, [&] {
    const auto by_rows = [](const Tensor& part) { return part.defined() ? transpose(part, 1, 2) : part; };
    const Tensor tiles =
        expand(by_rows(weight.codes()), by_rows(weight.scales()), by_rows(weight.zero_points()), weight);
    return flatten(tiles, 0, 1)[Slice{0, weight.shape()[0]}];
  });
}

Tensor embedding(const Tensor& indices, const QuantizedMatrix& weight) {
  return ops::decomposed_in_traces(
      [&] { return frit::embedding(indices, dequantize(weight)); },
      [&] {
        if (!is_integer(ops::node_of(indices, "embedding")->dtype))
          fail<DTypeError>("embedding: indices must be integers, not ", indices.dtype());
        const Tensor given = expand_dims(indices.to(int64).to(weight.device()), -1);
        // The rows that fill up the last tile are out of range too.
        const Tensor rows = where((given < 0) | (given >= weight.shape()[0]), weight.codes().size(0) * tile, given);
        const auto pick = [&](const Tensor& part) {
          if (!part.defined()) return part;
          const Tensor within = arange(part.size(1), {int64, weight.device()}) * tile;
          return take(flatten(part), floor_divide(rows, tile) * (part.size(1) * tile) + rows % tile + within);
        };
        return expand(pick(weight.codes()), pick(weight.scales()), pick(weight.zero_points()), weight);
      });
}

QuantizedMatrix concat_rows(const std::vector<QuantizedMatrix>& matrices) {
  if (matrices.empty()) fail<ValueError>("concat_rows: needs at least one matrix");
  if (matrices.size() == 1) return matrices[0];
  Shape shape{0, matrices[0].shape()[1]};
  Tensors codes;
  Tensors scales;
  Tensors zero_points;
  for (const QuantizedMatrix& matrix : matrices) {
    if (matrix.scheme() != matrices[0].scheme()) fail<ValueError>("concat_rows: the matrices' schemes differ");
    if (matrix.shape()[1] != shape[1] || shape[0] % tile != 0) {
      fail<ShapeError>("concat_rows: shape ", matrix.shape(), " cannot follow ", shape,
                       "; it needs the same columns, after a multiple of 16 rows");
    }
    shape[0] += matrix.shape()[0];
    codes.push_back(matrix.codes());
    scales.push_back(matrix.scales());
    if (matrix.zero_points().defined()) zero_points.push_back(matrix.zero_points());
  }
  return {shape, matrices[0].scheme(), concat(codes), concat(scales),
          zero_points.empty() ? Tensor() : concat(zero_points)};
}

}  // namespace frit::quant
