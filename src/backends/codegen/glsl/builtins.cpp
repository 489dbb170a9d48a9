// WGSL's built-in functions for compute shaders.
#include <algorithm>
#include <array>

#include "backends/codegen/glsl/operators.hpp"

namespace frit::codegen::glsl {
namespace {

using enum Element;

enum class Result : std::uint8_t { Same, Scalar, Transposed, Nothing, Truth, Word, TwoFloats, FourFloats };

struct Builtin {
  std::string_view name;
  std::size_t alike;  // So many arguments, from the first, get one element type.
  std::string_view pattern =
      {};  // `$0` is the first argument, and `$T` the result's type. By default GLSL has the same call.
  Result result = Result::Same;
  std::size_t others = 0;  // Arguments after those.
};

constexpr auto builtins = std::to_array<Builtin>({
    {"abs", 1},
    {"acos", 1},
    {"acosh", 1},
    {"asin", 1},
    {"asinh", 1},
    {"atan", 1},
    {"atanh", 1},
    {"ceil", 1},
    {"clamp", 3},
    {"cos", 1},
    {"cosh", 1},
    {"cross", 2},
    {"degrees", 1},
    {"exp", 1},
    {"exp2", 1},
    {"faceForward", 3, "faceforward($0, $1, $2)"},
    {"floor", 1},
    {"fma", 3},
    {"fract", 1},
    {"log", 1},
    {"log2", 1},
    {"max", 2},
    {"min", 2},
    {"mix", 3},
    {"normalize", 1},
    {"pow", 2},
    {"radians", 1},
    {"reflect", 2},
    {"refract", 3},
    {"sign", 1},
    {"sin", 1},
    {"sinh", 1},
    {"smoothstep", 3},
    {"sqrt", 1},
    {"step", 2},
    {"tan", 1},
    {"tanh", 1},
    {"trunc", 1},
    {"atan2", 2, "atan($0, $1)"},
    {"inverseSqrt", 1, "inversesqrt($0)"},
    {"round", 1, "roundEven($0)"},
    {"saturate", 1, "clamp($0, 0.0, 1.0)"},
    {"ldexp", 1, "ldexp($0, $1)", Result::Same, 1},
    {"dot", 2, "$T(dot($0, $1))", Result::Scalar},
    {"length", 1, {}, Result::Scalar},
    {"distance", 2, {}, Result::Scalar},
    {"determinant", 1, {}, Result::Scalar},
    {"transpose", 1, {}, Result::Transposed},
    {"all", 1, {}, Result::Truth},
    {"any", 1, {}, Result::Truth},
    {"countOneBits", 1, "$T(bitCount($0))"},
    {"countLeadingZeros", 1, "$T(31 - findMSB($U($0)))"},
    {"countTrailingZeros", 1, "$T(min($U(findLSB($0)), 32u))"},
    {"firstLeadingBit", 1, "$T(findMSB($0))"},
    {"firstTrailingBit", 1, "$T(findLSB($0))"},
    {"reverseBits", 1, "bitfieldReverse($0)"},
    {"extractBits", 1, "bitfieldExtract($0, int($1), int($2))", Result::Same, 2},
    {"insertBits", 2, "bitfieldInsert($0, $1, int($2), int($3))", Result::Same, 2},
    {"pack2x16float", 1, "packHalf2x16($0)", Result::Word},
    {"pack2x16snorm", 1, "packSnorm2x16($0)", Result::Word},
    {"pack2x16unorm", 1, "packUnorm2x16($0)", Result::Word},
    {"pack4x8snorm", 1, "packSnorm4x8($0)", Result::Word},
    {"pack4x8unorm", 1, "packUnorm4x8($0)", Result::Word},
    {"unpack2x16float", 1, "unpackHalf2x16($0)", Result::TwoFloats},
    {"unpack2x16snorm", 1, "unpackSnorm2x16($0)", Result::TwoFloats},
    {"unpack2x16unorm", 1, "unpackUnorm2x16($0)", Result::TwoFloats},
    {"unpack4x8snorm", 1, "unpackSnorm4x8($0)", Result::FourFloats},
    {"unpack4x8unorm", 1, "unpackUnorm4x8($0)", Result::FourFloats},
    {"atomicAdd", 2},
    {"atomicAnd", 2},
    {"atomicExchange", 2},
    {"atomicMax", 2},
    {"atomicMin", 2},
    {"atomicOr", 2},
    {"atomicXor", 2},
    {"atomicSub", 2, "atomicAdd($0, -$1)"},
    {"atomicLoad", 1, "atomicOr($0, $T(0))"},
    {"atomicStore", 2, "atomicExchange($0, $1)", Result::Nothing},
    {"workgroupBarrier", 0, "barrier()", Result::Nothing},
    {"storageBarrier", 0, "(memoryBarrierBuffer(), barrier())", Result::Nothing},
    {"subgroupShuffleXor", 1, {}, Result::Same, 1},
});

Type result_type(Result result, const Type& first) {
  switch (result) {
    case Result::Same: return first;
    case Result::Scalar: return {first.element};
    case Result::Transposed: return {first.element, first.columns, first.lanes};
    case Result::Truth: return {Bool};
    case Result::Word: return {U32};
    case Result::TwoFloats: return {F32, 2};
    case Result::FourFloats: return {F32, 4};
    default: return {};
  }
}

std::string filled(std::string_view pattern, std::span<const Value> arguments, const Type& type) {
  std::string out;
  for (std::size_t i = 0; i < pattern.size(); ++i) {
    if (pattern[i] != '$') {
      out += pattern[i];
    } else if (const char key = pattern[++i]; key == 'T' || key == 'U') {
      out += spelled(key == 'T' ? type : type.with(U32));
    } else {
      out += arguments[key - '0'].text;
    }
  }
  return out;
}

// The few calls that GLSL has only for some of WGSL's types.
std::optional<std::string_view> special_pattern(std::string_view name, const Type& first) {
  if (name == "select")
    return first.lanes == 1 ? "mix($0, $1, $2)"
                            : std::array{"mix($0, $1, bvec2($2))", "mix($0, $1, bvec3($2))",
                                         "mix($0, $1, bvec4($2))"}[first.lanes - 2];
  if ((name == "abs" && first.element == U32) || ((name == "all" || name == "any") && first.lanes == 1)) return "$0";
  if (name == "dot" && !first.is_float()) return "total($0 * $1)";
  return std::nullopt;
}

}  // namespace

std::optional<Value> call_builtin(std::string_view name, std::span<const Value> arguments, const Cursor& at) {
  static constexpr Builtin select{"select", 2, {}, Result::Same, 1};
  const Builtin* const builtin = name == select.name ? &select : std::ranges::find(builtins, name, &Builtin::name);
  if (builtin == builtins.end()) return std::nullopt;
  if (arguments.size() != builtin->alike + builtin->others)
    at.refuse(name, " takes ", builtin->alike + builtin->others, " arguments");
  std::vector<Value> given(arguments.begin(), arguments.end());
  Type first = given.empty() ? Type() : given[0].type;
  for (std::size_t i = 0; i < builtin->alike; ++i) {
    if (!given[i].type.is_plain()) at.refuse(name, " needs numbers or vectors");
    first.element = common_element(first.element, given[i].type.element, at);
  }
  // GLSL would work these out in floats, whatever the type says.
  constexpr std::array<std::string_view, 7> for_integers_too{"abs", "clamp", "dot", "max", "min", "select", "sign"};
  if (first.element == AbstractInt && builtin->pattern.empty() && std::ranges::count(for_integers_too, name) == 0)
    first.element = AbstractFloat;
  std::string list;
  for (std::size_t i = 0; i < given.size(); ++i) {
    if (i < builtin->alike) given[i] = converted(given[i], given[i].type.with(first.element), at);
    append_item(list, given[i].text);
  }
  const Type type = result_type(builtin->result, first);
  const std::string_view pattern = special_pattern(name, first).value_or(builtin->pattern);
  return Value{pattern.empty() ? text(name, "(", list, ")") : filled(pattern, given, type), type};
}

}  // namespace frit::codegen::glsl
