// Assertions that do not wait for the device. They are checked when the program next reads a value.
#include "assertions.hpp"

namespace frit::aten {
namespace {

// Whether all assertions with a message have held.
std::map<std::string, Tensor>& unchecked() {
  static auto* const all = new std::map<std::string, Tensor>;  // Never destroyed: drivers may be gone by then.
  return *all;
}

Results assert_later(const Tensor& condition, std::string_view message) {
  constexpr std::size_t most_messages = 256;
  require(condition.numel() == 1);
  if (unchecked().size() == most_messages) raise_failed_assertion();
  const Tensor holds = reshape(condition, {}) != 0;
  Tensor& known = unchecked()[std::string(message.empty() ? "Assertion is failed" : message)];
  known = known.defined() ? known.to(holds.device()) & holds : holds;
  return {};
}

}  // namespace

void raise_failed_assertion() {
  for (const auto& [message, holds] : std::exchange(unchecked(), {})) {
    if (!holds.item<bool>()) throw std::runtime_error(message);
  }
}

void add_assertions(Table& table) {
  table.add("_assert_async.msg", assert_later);
  table.add("_assert_async", [](const Tensor& condition) {
    return assert_later(condition, "Expected Tensor with single nonzero value, but got zero");
  });
}

}  // namespace frit::aten
