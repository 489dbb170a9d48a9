#include "backends/codegen/module.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>

#include "core/dtype.hpp"
#include "core/lru_cache.hpp"
#include "core/text.hpp"

namespace frit::codegen {
namespace {

// Equal texts become one object, so that kernels are cheap to keep, copy and compare.
std::shared_ptr<const Source> interned(Source source) {
  constexpr std::size_t most_bytes = 64 << 20;
  static auto* const known = new LruCache<const Source>(most_bytes);  // A thread may flush at exit.
  static std::atomic<std::uint64_t> count = 0;
  const std::string key =
      text(source.header.size(), " ", source.functions.size(), " ", source.header, source.functions, source.body);
  if (std::shared_ptr<const Source> found = known->find(key)) return found;
  source.number = ++count;
  return known->insert(key, std::make_shared<const Source>(std::move(source)), 2 * key.size());
}

}  // namespace

std::int64_t largest_extent(const kernel::Launch& launch) {
  std::int64_t largest = numel(launch.domain);
  kernel::Launch::for_each_buffer(launch, [&](const kernel::Operand& operand, bool) {
    largest = std::max(largest, operand.bytes / static_cast<std::int64_t>(item_size(operand.dtype)));
  });
  return largest;
}

void require_short_positions(const kernel::Launch& launch, const Target& target) {
  if (target.long_positions)
    fail<DeviceError>("an operation over ", largest_extent(launch),
                      " elements is too large for this device; the most is ", most_short_positions);
}

std::uint32_t Argument::word(std::span<const Scalar> params) const {
  const Scalar value = param < 0 ? constant : params[param];
  if (dtype == float32) return std::bit_cast<std::uint32_t>(value.as<float>());
  const std::int64_t bits = dtype == float64 ? std::bit_cast<std::int64_t>(value.as<double>())
                                             : value.as<std::int64_t>() + (param < 0 ? 0 : constant.as<std::int64_t>());
  return static_cast<std::uint32_t>(high ? bits >> 32 : bits);
}

bool Kernel::has_same_code(const Kernel& other) const {
  return threads == other.threads && long_positions == other.long_positions &&
         arguments.size() == other.arguments.size() && source == other.source &&
         std::ranges::equal(buffers, other.buffers, [](const Buffer& a, const Buffer& b) {
           return a.dtype == b.dtype && a.lanes == b.lanes && a.written == b.written && a.combines == b.combines;
         });
}

std::string_view type_suffix(DType dtype) {
  if (is_floating(dtype)) return dtype == float64 ? "f64" : "f32";
  if (dtype == uint64) return "u64";
  return widened(dtype) == int64 ? "i64" : "i32";
}

std::string_view type_name(DType dtype) {
  if (dtype == uint64) return "UInt64";
  return widened(dtype) == int64 ? "Int64" : type_suffix(dtype);
}

std::string function_of(kernel::Prim prim, DType dtype) { return text(info(prim).name, "_", type_suffix(dtype)); }

std::string fixed(std::int64_t value) { return text(static_cast<std::uint32_t>(value), "u"); }

std::string literal(Scalar value, DType dtype) {
  if (item_size(widened(dtype)) == 8) {
    const auto bits = dtype != float64 ? value.as<std::int64_t>() : std::bit_cast<std::int64_t>(value.as<double>());
    return text(type_suffix(dtype), "_from_words(", fixed(bits), ", ", fixed(bits >> 32), ")");
  }
  if (!is_floating(dtype)) return text("i32(", value.as<std::int64_t>(), ")");
  const auto number = value.as<float>();
  if (!std::isfinite(number)) return text("from_bits(", std::bit_cast<std::uint32_t>(number), "u)");
  const std::string digits = text(number);
  return digits + (digits.find_first_of(".e") == std::string::npos ? ".0f" : "f");
}

bool is_vectorizable(const kernel::Operand& operand, std::size_t axis, int lanes) {
  return operand.strides[axis] == 1 && operand.offset.is_aligned(lanes) &&
         std::ranges::count_if(operand.strides, [&](std::int64_t stride) { return stride % lanes != 0; }) == 1;
}

std::string Module::argument(const Argument& argument) {
  kernel_.arguments.push_back(argument);
  return text("args.a", kernel_.arguments.size() - 1);
}

std::string Module::number(Argument source) {
  source.dtype = widened(source.dtype);
  const std::string low = argument(source);
  if (item_size(source.dtype) == 4) return text("unpack_", source.dtype, "(", low, ")");
  source.high = true;
  return text(type_suffix(source.dtype), "_from_words(", low, ", ", argument(source), ")");
}

std::string Module::offset_argument(const Argument& source) {
  return kernel_.long_positions ? text("position_from_i64(", number(source), ")") : argument(source);
}

std::string Module::offset(const kernel::Offset& offset) {
  return offset.is_zero() ? "Index(0u)" : offset_argument({.constant = offset.constant, .param = offset.param});
}

std::string Module::any_fault(int range) {
  kernel_.uses_fault_log = true;
  const std::string first = argument({.param = range});
  return text("any_fault(", first, ", ", argument({.param = range, .high = true}), ")");
}

// A buffer cannot be bound both read-only and writable, so an overwritten input shares its output's binding.
std::size_t Module::find_buffer(const kernel::Operand& operand, int lanes) {
  std::vector<Buffer>& buffers = kernel_.buffers;
  auto found = std::ranges::find_if(buffers, [&](const Buffer& buffer) {
    return buffer.slot == operand.buffer && buffer.dtype == operand.dtype && buffer.lanes == lanes;
  });
  if (found == buffers.end()) found = buffers.insert(found, {operand.buffer, operand.dtype, lanes, 0});
  found->bytes = std::max(found->bytes, operand.bytes);
  return static_cast<std::size_t>(found - buffers.begin());
}

std::string Module::loader(const kernel::Operand& operand, int lanes) {
  return text("load", find_buffer(operand, lanes));
}

std::string Module::storer(const kernel::Operand& operand, int lanes, std::optional<kernel::Prim> combines) {
  const std::size_t index = find_buffer(operand, lanes);
  kernel_.buffers[index].written = true;
  kernel_.buffers[index].combines = combines;
  return text("store", index);
}

void Module::read_early(const kernel::Operand& operand) {
  for (Buffer& buffer : kernel_.buffers) buffer.is_read_early |= buffer.slot == operand.buffer;
}

std::string Module::tensor_map(const kernel::Operand& operand, std::array<std::int64_t, 3> sizes,
                               std::array<std::int64_t, 2> strides) {
  kernel_.tensor_maps.push_back({find_buffer(operand, 1), kernel_.arguments.size(), sizes, strides});
  argument({.constant = operand.offset.constant, .param = operand.offset.param});
  return text("&maps.of[", kernel_.tensor_maps.size() - 1, "]");
}

Kernel Module::finish(std::string body, std::int64_t threads, std::int64_t workgroups) {
  source_.body = std::move(body);
  kernel_.source = interned(std::move(source_));
  kernel_.threads = threads;
  kernel_.workgroups = workgroups;
  return std::move(kernel_);
}

}  // namespace frit::codegen
