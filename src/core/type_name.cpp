#include "core/type_name.hpp"

#include <cctype>
#include <cstdlib>
#include <memory>

#if __has_include(<cxxabi.h>)
#include <cxxabi.h>
#endif

namespace frit {
namespace {

std::string full_name(const std::type_info& type) {
#if __has_include(<cxxabi.h>)
  const std::unique_ptr<char, void (*)(void*)> name(abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr),
                                                    [](void* memory) { std::free(memory); });
  if (name) return name.get();
#endif
  return type.name();
}

bool is_in_identifier(unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c >= 0x80; }

}  // namespace

std::string short_type_name(const std::type_info& type) {
  std::string name = full_name(type);
  for (const std::string_view noise : {"(anonymous namespace)::", "`anonymous namespace'::", "struct ", "class "}) {
    for (std::size_t at = name.find(noise); at != std::string::npos; at = name.find(noise, at))
      name.erase(at, noise.size());
  }
  for (std::size_t end = name.find("::"); end != std::string::npos;) {
    std::size_t begin = end;
    while (begin > 0 && is_in_identifier(name[begin - 1])) --begin;
    if (begin < end) name.erase(begin, end + 2 - begin);
    end = name.find("::", begin + 1);
  }
  return name;
}

}  // namespace frit
