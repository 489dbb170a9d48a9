#pragma once

#include <map>
#include <string>
#include <string_view>

#include "core/text.hpp"

namespace frit::codegen {

// The contents of a kernel file that the build has embedded, by its file name.
std::string_view embedded_source(std::string_view name);

// Fills in a kernel file. `$NAME` and `${NAME}` are replaced. The lines `#if NAME`, `#if NAME == value`, `#elif`,
// `#else` and `#end` choose, where empty and 0 are false. `#for i NAME` repeats, and also sets `last_i`.
class Template {
 public:
  template <class Value>
  Template& set(std::string_view name, const Value& value) {
    variables_[std::string(name)] = text(value);
    return *this;
  }

  // Adds the variables of `other` that this one lacks.
  Template& with(const Template& other) {
    variables_.insert(other.variables_.begin(), other.variables_.end());
    return *this;
  }

  [[nodiscard]] std::string expand(std::string_view file) const;

 private:
  std::map<std::string, std::string, std::less<>> variables_;
};

// The functions of the primitive library that `source` calls, directly or not.
std::string library_for(std::string_view source);

}  // namespace frit::codegen
