#pragma once

#include <string>
#include <typeinfo>

namespace frit {

// A type's name as source code spells it, without namespaces.
std::string short_type_name(const std::type_info& type);

}  // namespace frit
