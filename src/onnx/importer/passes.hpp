#pragma once

#include "onnx/importer/program.hpp"

// From a file's structs to a program, in this order.
namespace frit::onnx::importer {

// A node's attributes, with those that refer to the `arguments` of the function around it replaced or left out.
Attributes resolved_attributes(const SourceNode& node, const Attributes& arguments);
// Null unless the node calls one of the model's own functions.
const SourceFunction* called_function(const Source& source, const SourceNode& node);
// The version of `domain` among a function's `opsets` or else the model's; 0 if there is none.
std::int64_t opset_of(const Source& source, const Opsets& opsets, const std::string& domain);

// All that the model needs and frit lacks, each as a few words. Refuses one that nests too deep or is too large.
std::vector<std::string> unsupported(const Source& source);

// Resolves names, inlines functions and puts the steps in order. Refuses a model that is not sound or not supported.
Draft link(const Source& source);

// Tells weights from constants, and works out what depends on constants alone.
void fold_constants(Draft& draft);

// Replaces the pieces of attention, norms, GELU and linear layers by one step each.
void recognise_patterns(Draft& draft);

// Drops what no output needs, chooses the host's steps, finds where each value dies, and sorts the constants.
void schedule(Draft& draft);

}  // namespace frit::onnx::importer
