#pragma once

#include <initializer_list>

#include "frit/parameter.hpp"

// For a family's `adapt`, which gives the tensors of a file the names that the model has.
namespace frit::models {

// Replaces `from` in each name that has it.
void rename(StateDict& stored, std::string_view from, std::string_view to);

// Makes these one parameter, of which a file may hold any copies. One that differs from the first stays apart.
void tie(StateDict& stored, std::initializer_list<const char*> names);

}  // namespace frit::models
