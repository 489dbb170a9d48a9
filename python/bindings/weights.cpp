#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/variant.h>

#include <frit/nested.hpp>

#include "casters.hpp"

using namespace frit;
using std::filesystem::path;

namespace {

// The package has already checked the types and the depth.
Nested to_nested(nb::handle value) {
  if (value.is_none()) return {};
  if (nb::isinstance<nb::bool_>(value)) return {nb::cast<bool>(value)};
  if (nb::isinstance<nb::int_>(value)) return {nb::cast<std::int64_t>(value)};
  if (nb::isinstance<nb::float_>(value)) return {nb::cast<double>(value)};
  if (nb::isinstance<nb::str>(value)) return {nb::cast<std::string>(value)};
  if (nb::isinstance<Tensor>(value)) return {nb::cast<Tensor>(value)};
  if (nb::isinstance<nb::dict>(value)) {
    Nested::Dict dict;
    for (const auto [key, item] : nb::borrow<nb::dict>(value))
      dict.push_back({nb::cast<Nested::Key>(key), to_nested(item)});
    return {std::move(dict)};
  }
  Nested::List list{.is_tuple = nb::isinstance<nb::tuple>(value)};
  for (const nb::handle item : value) list.items.push_back(to_nested(item));
  return {std::move(list)};
}

struct ToPython {
  nb::object operator()(const Nested& nested) const { return std::visit(*this, nested.value); }
  nb::object operator()(const auto& plain) const { return nb::cast(plain); }
  nb::object operator()(const Tensor& tensor) const { return wrap(nb::cast(tensor, nb::rv_policy::copy)); }
  nb::object operator()(const Nested::Unread& object) const { return unread(object.type); }
  nb::object operator()(const Nested::List& list) const {
    nb::list items;
    for (const Nested& item : list.items) items.append((*this)(item));
    return list.is_tuple ? nb::object(nb::tuple(items)) : items;
  }
  nb::object operator()(const Nested::Dict& dict) const {
    nb::dict entries;
    for (const auto& [key, value] : dict) entries[nb::cast(key)] = (*this)(value);
    return entries;
  }

  nb::handle wrap;
  nb::handle unread;
};

}  // namespace

void bind_weights(nb::module_& m) {
  m.def(
      "save",
      [](const StateDict& tensors, const path& file, const Metadata& metadata) { save(tensors, file, {metadata}); },
      Waits());
  m.def(
      "save_sharded",
      [](const StateDict& tensors, const path& folder, std::int64_t limit, const Metadata& metadata) {
        save_sharded(tensors, folder, {limit, metadata});
      },
      Waits());
  m.def(
      "save_nested",
      [](nb::handle value, const path& file, const Metadata& metadata) {
        const Nested nested = to_nested(value);
        const Waiting waiting;
        save_nested(nested, file, {metadata});
      },
      nb::arg().none(), nb::arg(), nb::arg());
  m.def("load", [](const path& file, Device device, bool mmap, nb::handle wrap, nb::handle unread) {
    const Nested nested = [&] {
      const Waiting waiting;
      return load_nested(file, {device, mmap});
    }();
    return ToPython{wrap, unread}(nested);
  });
  m.def("safetensors_info", [](const path& file) {
    const SafetensorsInfo info = [&] {
      const Waiting waiting;
      return safetensors_info(file);
    }();
    nb::list tensors;
    for (const StoredTensor& tensor : info.tensors)
      tensors.append(nb::make_tuple(tensor.name, tensor.dtype, tensor.shape));
    return nb::make_tuple(tensors, info.metadata, info.files);
  });
}
