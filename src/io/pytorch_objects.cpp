#include "io/pytorch_objects.hpp"

#include <algorithm>
#include <array>
#include <map>

#include "core/control_characters.hpp"
#include "core/dtype.hpp"
#include "core/utf8.hpp"
#include "frit/ops.hpp"
#include "io/headers.hpp"
#include "io/nested.hpp"
#include "ops/array/strided.hpp"
#include "ops/runtime/host.hpp"

namespace frit::io {
namespace {

using Id = Pickle::Id;
using Kind = Pickle::Kind;
using Object = Pickle::Object;

// Names of storage classes. Later dtypes have none, and lie in untyped storages.
constexpr auto storage_dtypes = std::to_array<std::pair<std::string_view, DType>>({{"BoolStorage", bool_},
                                                                                   {"CharStorage", int8},
                                                                                   {"ShortStorage", int16},
                                                                                   {"IntStorage", int32},
                                                                                   {"LongStorage", int64},
                                                                                   {"ByteStorage", uint8},
                                                                                   {"HalfStorage", float16},
                                                                                   {"BFloat16Storage", bfloat16},
                                                                                   {"FloatStorage", float32},
                                                                                   {"DoubleStorage", float64},
                                                                                   {"ComplexFloatStorage", complex64},
                                                                                   {"ComplexDoubleStorage", complex128},
                                                                                   {"UntypedStorage", uint8}});

std::string_view last_name(std::string_view global) { return global.substr(global.rfind('.') + 1); }

std::string shown(const std::string& type) { return is_utf8(type) ? without_controls(type.substr(0, 1024)) : "object"; }

std::optional<DType> torch_dtype(std::string_view global) {
  return find_dtype([&](DType dtype) { return global == text("torch.", dtype); });
}

class Rebuilder {
 public:
  Rebuilder(const Pickle& pickle, const InputFile& file, const StoredBytes& stored, std::optional<Device> device)
      : pickle_(pickle), file_(file), stored_(stored), device_(device), allowance_(64 * pickle.size() + (1 << 16)) {}

  Nested value_of(const Object& object, int depth) {
    spend(16 + object.text.size());
    if (depth > deepest_nesting)
      file_.refuse("its values are nested more than ", deepest_nesting, " deep, or hold themselves");
    switch (object.kind) {
      case Kind::None: return {};
      case Kind::Bool: return {object.integer != 0};
      case Kind::Integer: return {object.integer};
      case Kind::Float: return {object.real};
      case Kind::String: return is_utf8(object.text) ? Nested{object.text} : unread(object, "bytes");
      case Kind::Tuple:
      case Kind::List:
      case Kind::Set: return list_of(object.items, object.kind == Kind::Tuple, depth);
      case Kind::Dict: return dict_of(object, object.entries, depth);
      case Kind::Call: return result_of(object, depth);
      case Kind::Global: return unread(object, object.text);
      case Kind::Persistent: return unread(object, "storage outside a tensor");
      case Kind::Bytes: return unread(object, "bytes");
      case Kind::HugeInteger: return unread(object, "int");
    }
    return {};
  }

 private:
  // An object can be used many times, so a small pickle can stand for an endless value.
  void spend(std::size_t work) {
    if (work > allowance_) file_.refuse("it repeats its values too often");
    allowance_ -= work;
  }

  void require(bool holds) const {
    if (!holds) file_.refuse("the description of a tensor is damaged");
  }

  [[nodiscard]] const Object& item(const Object& tuple, std::size_t index) const {
    return pickle_[index < tuple.items.size() ? tuple.items[index] : Pickle::none];
  }

  [[nodiscard]] const std::string& callee_of(const Object& call) const { return pickle_[call.callee].text; }

  Nested unread(const Object& object, const std::string& type) {
    require_no_storage(object, type);
    return {Nested::Unread{shown(type)}};
  }

  // Tensors are never left out unseen.
  void require_no_storage(const Object& object, const std::string& type) {
    std::vector<const Object*> waiting{&object};
    while (!waiting.empty()) {
      const Object& next = *waiting.back();
      waiting.pop_back();
      if (next.kind == Kind::Persistent)
        file_.refuse("it has data in a '", shown(type),
                     "', which only Python code could rebuild; save plain tensors, such as a state_dict()");
      const auto visit = [&](Id id) {
        if (!is_searched_[id]) waiting.push_back(&pickle_[id]);
        is_searched_[id] = true;
      };
      spend(next.items.size() + next.entries.size());
      std::ranges::for_each(next.items, visit);
      std::ranges::for_each(next.entries, visit);
      std::ranges::for_each(std::array{next.callee, next.arguments, next.state}, visit);
    }
  }

  Nested list_of(const std::vector<Id>& items, bool is_tuple, int depth) {
    Nested::List list{.is_tuple = is_tuple};
    for (const Id id : items) list.items.push_back(value_of(pickle_[id], depth + 1));
    return {std::move(list)};
  }

  Nested dict_of(const Object& object, const std::vector<Id>& entries, int depth) {
    Nested::Dict dict;
    for (std::size_t i = 0; i < entries.size(); i += 2) {
      const Nested key = value_of(pickle_[entries[i]], depth + 1);
      const auto* const name = std::get_if<std::string>(&key.value);
      const auto* const number = std::get_if<std::int64_t>(&key.value);
      if (name == nullptr && number == nullptr) return unread(object, "dict with keys other than strings and integers");
      dict.push_back({name != nullptr ? Nested::Key(*name) : *number, value_of(pickle_[entries[i + 1]], depth + 1)});
    }
    return {std::move(dict)};
  }

  Nested result_of(const Object& call, int depth) {
    const std::string& callee = callee_of(call);
    const Object& arguments = pickle_[call.arguments];
    const Object& first = item(arguments, 0);
    if (callee == "torch._tensor._rebuild_from_type_v2") {
      require_no_storage(item(arguments, 3), "tensor's attribute");
      return tensor_or_unread(call, first.text, item(arguments, 2), depth);
    }
    if (callee.starts_with("torch._utils._rebuild_")) return tensor_or_unread(call, callee, arguments, depth);
    if (callee.starts_with("numpy.")) return numpy_value(call);
    if (callee == "torch.Size" || callee == "builtins.set" || callee == "__builtin__.set")
      return list_of(first.items, callee == "torch.Size", depth);
    if (callee == "argparse.Namespace") return dict_of(call, pickle_[call.state].entries, depth);
    if (callee == "collections.Counter") return dict_of(call, first.entries, depth);
    if (callee == "_codecs.encode") return unread(call, "bytes");
    // Python 2 passed the pairs of an ordered dict to its constructor.
    if (callee == "collections.OrderedDict" && call.entries.empty()) {
      std::vector<Id> entries;
      for (const Id pair : first.items) {
        if (pickle_[pair].items.size() != 2) return unread(call, callee);
        std::ranges::copy(pickle_[pair].items, std::back_inserter(entries));
      }
      return dict_of(call, entries, depth);
    }
    if (call.entries.empty() && callee != "collections.defaultdict") return unread(call, callee);
    require_no_storage(pickle_[call.state], callee);
    return dict_of(call, call.entries, depth);
  }

  Nested tensor_or_unread(const Object& call, std::string_view function, const Object& arguments, int depth) {
    const std::string_view name = last_name(function);
    if (name == "_rebuild_parameter_with_state") require_no_storage(item(arguments, 3), "parameter's attribute");
    if (name.starts_with("_rebuild_parameter") || name == "_rebuild_device_tensor_from_cpu_tensor")
      return value_of(item(arguments, 0), depth + 1);
    const bool names_dtype = name == "_rebuild_tensor_v3";
    if (!names_dtype && name != "_rebuild_tensor_v2" && name != "_rebuild_tensor")
      return unread(call, std::string(function));
    const std::optional<StorageId> storage = storage_id(pickle_, item(arguments, 0));
    const std::optional<DType> dtype = names_dtype ? torch_dtype(item(arguments, 6).text)
                                       : storage   ? std::optional(storage->dtype)
                                                   : std::nullopt;
    if (!storage || !dtype) file_.refuse("a tensor has a dtype or a kind of storage that frit does not have");
    require(item(arguments, 1).kind == Kind::Integer);
    Tensor tensor = view_of(storage->key, *dtype,
                            {sizes_in(item(arguments, 2)), sizes_in(item(arguments, 3)), item(arguments, 1).integer});
    // PyTorch conjugates and negates lazily.
    const std::vector<Id>& flags = item(arguments, names_dtype ? 7 : 6).entries;
    spend(1024 * flags.size());
    for (std::size_t i = 0; i < flags.size(); i += 2) {
      const std::string& flag = pickle_[flags[i]].text;
      require((flag == "conj" || flag == "neg") &&
              (is_complex(*dtype) || *dtype == float32 || *dtype == float64 || *dtype == float16));
      if (pickle_[flags[i + 1]].integer != 0) tensor = flag == "conj" ? conj(tensor) : -tensor;
    }
    return {tensor};
  }

  [[nodiscard]] Shape sizes_in(const Object& tuple) const {
    require(tuple.kind == Kind::Tuple);
    if (tuple.items.size() > max_rank)
      file_.refuse("a tensor has ", tuple.items.size(), " dimensions; the most is ", max_rank);
    Shape sizes;
    for (const Id id : tuple.items) {
      require(pickle_[id].kind == Kind::Integer && pickle_[id].integer >= 0);
      sizes.push_back(pickle_[id].integer);
    }
    return sizes;
  }

  void require_possible(const Shape& shape) const try { check_shape("load", shape); } catch (const ShapeError&) {
    file_.refuse("a tensor has the impossible shape ", shape);
  }

  Tensor view_of(const std::string& key, DType dtype, graph::Layout layout) {
    require(layout.shape.size() == layout.strides.size() && layout.offset >= 0);
    require_possible(layout.shape);
    const std::optional<Stored> stored = stored_(key);
    if (!stored) file_.refuse("the storage '", without_controls(key.substr(0, 60)), "' is missing");
    const auto count = static_cast<std::int64_t>(stored->bytes / item_size(dtype));
    require(stored->bytes % item_size(dtype) == 0);
    std::int64_t room = count - 1 - layout.offset;
    for (std::size_t axis = 0; axis < layout.shape.size() && numel(layout.shape) > 0; ++axis) {
      if (layout.shape[axis] == 1) layout.strides[axis] = 0;
      if (room < 0 || layout.strides[axis] == 0) continue;
      room = layout.shape[axis] - 1 > room / layout.strides[axis]
                 ? -1
                 : room - (layout.shape[axis] - 1) * layout.strides[axis];
    }
    if (room < 0 && numel(layout.shape) > 0)
      file_.refuse("a tensor of shape ", layout.shape, " reaches past its storage; the file may be truncated");
    if (!device_) return broadcast_to(zeros({}, {dtype, Device()}), layout.shape);
    ops::check_placement("load", *device_, dtype);
    if (numel(layout.shape) == 0) return zeros(layout.shape, {dtype, device_});
    Tensor& storage = storages_[{key, dtype}];
    if (!storage.defined()) {
      const ops::Blank blank({count}, dtype);
      stored->read(blank.data);
      storage = blank.tensor.to(*device_);
    }
    layout.partial = layout.offset != 0 || numel(layout.shape) != count;
    return ops::strided(storage, layout);
  }

  // Protocol 2 spells bytes as the characters of a string.
  [[nodiscard]] std::string bytes_in(const Object& object) const {
    if (object.kind != Kind::Call) return object.text;
    const std::string& spelled = item(pickle_[object.arguments], 0).text;
    std::string bytes;
    for (std::size_t i = 0; i < spelled.size(); ++i) {
      const auto first = static_cast<unsigned char>(spelled[i]);
      bytes += static_cast<char>(first < 0x80 ? first : first << 6 | (spelled[++i] & 0x3f));
    }
    return bytes;
  }

  // A scalar becomes a number, and an array of numbers a tensor.
  Nested numpy_value(const Object& call) {
    const std::string_view function = last_name(callee_of(call));
    const bool is_scalar = function == "scalar";
    const bool is_buffer = function == "_frombuffer";
    if (!is_scalar && !is_buffer && function != "_reconstruct") return unread(call, callee_of(call));
    // (dtype, bytes), (bytes, dtype, shape, order), or (version, shape, dtype, is Fortran's order, bytes).
    const Object& fields = pickle_[is_scalar || is_buffer ? call.arguments : call.state];
    const Object& described = item(fields, is_scalar ? 0 : is_buffer ? 1 : 2);
    const std::optional<DType> dtype = numpy_dtype(item(pickle_[described.arguments], 0).text);
    const bool is_fortran = is_buffer ? item(fields, 3).text == "F" : item(fields, 3).integer != 0;
    const bool is_known = !is_buffer || is_fortran || item(fields, 3).text == "C";
    if (!dtype || !is_known || item(pickle_[described.state], 1).text == ">") return unread(call, "numpy.ndarray");
    Shape shape = is_scalar ? Shape() : sizes_in(item(fields, is_buffer ? 2 : 1));
    require_possible(shape);
    const std::string bytes = bytes_in(item(fields, is_scalar ? 1 : is_buffer ? 0 : 4));
    spend(bytes.size());
    require(bytes.size() == numel(shape) * item_size(*dtype));
    Shape order;
    for (std::int64_t i = 0; i < std::ssize(shape); ++i) order.push_back(is_fortran ? std::ssize(shape) - 1 - i : i);
    const Tensor array =
        from_bytes(std::as_bytes(std::span(bytes)), permuted(shape, order), *dtype, {.device = Device()});
    if (is_scalar && *dtype == bool_) return {bytes[0] != 0};
    if (is_scalar && is_floating(*dtype)) return {array.item<double>()};
    if (is_scalar && is_integer(*dtype) && *dtype != uint64) return {array.item<std::int64_t>()};
    ops::check_placement("load", device_.value_or(Device()), *dtype);
    return {permute_dims(array.to(device_.value_or(Device())), order)};
  }

  const Pickle& pickle_;
  const InputFile& file_;
  const StoredBytes& stored_;
  std::optional<Device> device_;
  std::size_t allowance_;
  std::vector<bool> is_searched_ = std::vector<bool>(pickle_.objects().size());  // And found to hold no storage.
  std::map<std::pair<std::string, DType>, Tensor> storages_;
};

}  // namespace

// The id is ("storage", class, key, device, elements). In older files a sixth item may make it part of another.
std::optional<StorageId> storage_id(const Pickle& pickle, const Object& persistent) {
  const std::vector<Id>& fields = pickle[persistent.arguments].items;
  if (persistent.kind != Kind::Persistent || fields.size() < 5 || pickle[fields[0]].text != "storage" ||
      (fields.size() > 5 && fields[5] != Pickle::none) || pickle[fields[2]].text.size() > 1024)
    return std::nullopt;
  for (const auto& [name, dtype] : storage_dtypes) {
    if (last_name(pickle[fields[1]].text) == name) return StorageId{pickle[fields[2]].text, dtype};
  }
  return std::nullopt;
}

Nested rebuild(const Pickle& pickle, const InputFile& file, const StoredBytes& stored, std::optional<Device> device) {
  return Rebuilder(pickle, file, stored, device).value_of(pickle.root(), 0);
}

}  // namespace frit::io
