#pragma once

#include "core/attributes.hpp"
#include "ops/recording/record.hpp"

namespace frit::ops {

// An operation with attributes: the settings that its lowering may branch on. `core/attributes.hpp` says what the
// struct may hold.
template <class Attributes>
struct OperationWith : Operation {
  using TypedLowering = Values (*)(Builder& builder, const Call& call, const Attributes& attributes);

  constexpr OperationWith(const Op& description, TypedLowering lowering)
      : Operation{description, decode_and_lower}, lower_with(lowering) {}

  static void encode(const Attributes& attributes, graph::Attributes& out) { encode_attributes(attributes, out); }

  TypedLowering lower_with;

 protected:
  static Values decode_and_lower(Builder& builder, const Call& call) {
    return static_cast<const OperationWith&>(call.op).lower_with(
        builder, call, decoded_attributes<Attributes>(call.encoded_attributes.begin()));
  }
};

}  // namespace frit::ops
