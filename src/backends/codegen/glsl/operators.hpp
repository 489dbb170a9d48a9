#pragma once

#include <span>

#include "backends/codegen/glsl/types.hpp"

// WGSL's operators, constructors and built-in functions. `at` is where an error is reported.
namespace frit::codegen::glsl {

// `is_guarded` gives what WGSL defines and GLSL does not: division by zero, long shifts, and indices out of range.
Value binary(std::string_view op, const Value& left, const Value& right, bool is_guarded, const Cursor& at);
Value unary(std::string_view op, const Value& operand, const Cursor& at);
Value indexed(const Value& whole, const Value& index, bool is_guarded, const Cursor& at);
Value member(const Value& whole, std::string_view name, const Cursor& at);

// What `type` leaves open, its element or an array's length of 0, comes from the arguments.
Value construct(Type type, std::span<const Value> arguments, const Cursor& at);
Value bitcast(const Type& type, const Value& operand, const Cursor& at);

// None if there is no such function.
std::optional<Value> call_builtin(std::string_view name, std::span<const Value> arguments, const Cursor& at);

}  // namespace frit::codegen::glsl
