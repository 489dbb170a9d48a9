#pragma once

#include "table.hpp"

namespace frit::aten {

// One overload, as PyTorch's dispatcher calls it.
class Kernel {
 public:
  enum class Form : std::uint8_t { Functional, InPlace, Out };

  struct Schema {
    std::vector<nb::object> names;  // Of all parameters. Those for `out=` come last.
    nb::list defaults;              // None where there is none.
    std::size_t outs;
    std::size_t returns;
    bool returns_list;
    bool is_foreach;
  };

  // `unmapped` gets the arguments of a call that the entry does not serve; for a `_foreach` form, of one item.
  Kernel(const Entry& entry, Form form, Schema schema, nb::object unmapped);

  nb::object operator()(const nb::args& positional, const nb::kwargs& keywords) const;

 private:
  using Arguments = detail::SmallVector<nb::handle, 12>;

  [[nodiscard]] nb::object call_each(const Arguments& lists) const;
  [[nodiscard]] nb::object call_one(const Arguments& arguments) const;
  [[nodiscard]] nb::object run(const Arguments& arguments) const;
  void write(nb::handle target, const Result& result, const Call& call) const;

  const Entry& entry_;
  Form form_;
  Schema schema_;
  nb::object unmapped_;
};

// Runs `work` on the shared pending list, with PyTorch's error for a lack of memory.
nb::object recorded(const std::function<nb::object()>& work);

}  // namespace frit::aten
