// The three operations that all of PyTorch's views come down to. They are half of a program's calls and only change
// PyTorch's own records, so they are registered through its stable C interface, and never enter Python.
#include "views.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <frit/tensor.hpp>
#include <memory>
#include <optional>
#include <stdexcept>

namespace frit::aten {
namespace {

using Word = std::uint64_t;  // One argument or result on the interface's stack.
using Opaque = void*;
using Status = std::int32_t;

constexpr Word interface_version = Word{2} << 56 | Word{10} << 48;

struct Interface {
  Status (*dim)(Opaque, std::int64_t*);
  Status (*sizes)(Opaque, std::int64_t**);
  Status (*strides)(Opaque, std::int64_t**);
  Status (*offset)(Opaque, std::int64_t*);
  Status (*storage_bytes)(Opaque, std::int64_t*);
  Status (*dtype)(Opaque, std::int32_t*);
  std::size_t (*element_size)(std::int32_t);
  Status (*reinterpret)(Opaque, std::int64_t, const std::int64_t*, const std::int64_t*, std::int64_t, Opaque*);
  Status (*delete_tensor)(Opaque);
  Status (*list_size)(Opaque, std::size_t*);
  Status (*list_item)(Opaque, std::size_t, Word*);
  Status (*delete_list)(Opaque);
  Status (*new_handle)(Opaque, Opaque*);
  Status (*new_list)(std::size_t, Opaque*);
  Status (*append)(Opaque, Word);
  Status (*call)(const char*, const char*, Word*, Word);
  // These may be null.
  Status (*new_optional)(Word**);
  Status (*delete_optional)(Word*);
  bool (*is_inference_mode)();
} torch;

// A kernel owns its arguments.
Shape take_list(Word word) {
  auto* const list = std::bit_cast<Opaque>(word);
  std::size_t count = 0;
  torch.list_size(list, &count);
  Shape items;
  for (std::size_t i = 0; i < count; ++i) {
    torch.list_item(list, i, &word);
    items.push_back(static_cast<std::int64_t>(word));
  }
  torch.delete_list(list);
  return items;
}

std::optional<std::int64_t> take_optional(Word word) {
  if (word == 0) return std::nullopt;
  auto* const box = std::bit_cast<Word*>(word);
  const auto value = static_cast<std::int64_t>(*box);
  if (torch.delete_optional != nullptr) {
    torch.delete_optional(box);
  } else {
    delete box;
  }
  return value;
}

Word give_list(const Shape& items) {
  Opaque list = nullptr;
  torch.new_list(items.size(), &list);
  for (const std::int64_t item : items) torch.append(list, static_cast<Word>(item));
  return std::bit_cast<Word>(list);
}

Word give_optional(std::int64_t value) {
  Word* box = nullptr;
  if (torch.new_optional != nullptr) {
    torch.new_optional(&box);
  } else {
    box = new Word;
  }
  *box = static_cast<Word>(value);
  return std::bit_cast<Word>(box);
}

class Source {
 public:
  explicit Source(Word word) : tensor_(std::bit_cast<Opaque>(word), torch.delete_tensor) {}

  [[nodiscard]] Shape shape() const { return by_axis(torch.sizes); }
  [[nodiscard]] Shape strides() const { return by_axis(torch.strides); }
  [[nodiscard]] std::int64_t offset() const { return number(torch.offset); }
  [[nodiscard]] std::int64_t capacity() const {
    std::int32_t dtype = 0;
    torch.dtype(tensor_.get(), &dtype);
    return number(torch.storage_bytes) / static_cast<std::int64_t>(torch.element_size(dtype));
  }

  [[nodiscard]] Word view(const Shape& sizes, const Shape& steps, std::int64_t moved = 0) const {
    if (torch.is_inference_mode == nullptr || torch.is_inference_mode()) return view_of_alias(sizes, steps, moved);
    Opaque made = nullptr;
    if (torch.reinterpret(tensor_.get(), std::ssize(sizes), sizes.data(), steps.data(), moved, &made) != 0)
      throw std::runtime_error("PyTorch refused a view of shape " + to_string(sizes));
    return std::bit_cast<Word>(made);
  }

 private:
  // In inference mode `reinterpret` makes an inference tensor, which a view of a parameter must not be.
  [[nodiscard]] Word view_of_alias(const Shape& sizes, const Shape& steps, std::int64_t moved) const {
    Opaque handle = nullptr;
    torch.new_handle(tensor_.get(), &handle);
    std::array stack{std::bit_cast<Word>(handle), give_list(sizes), give_list(steps), give_optional(offset() + moved)};
    if (torch.call("aten::alias", "", stack.data(), interface_version) != 0 ||
        torch.call("aten::as_strided_", "", stack.data(), interface_version) != 0)
      throw std::runtime_error("PyTorch refused a view of shape " + to_string(sizes));
    return stack[0];
  }
  [[nodiscard]] std::int64_t number(Status (*get)(Opaque, std::int64_t*)) const {
    std::int64_t value = 0;
    get(tensor_.get(), &value);
    return value;
  }
  [[nodiscard]] Shape by_axis(Status (*get)(Opaque, std::int64_t**)) const {
    std::int64_t* first = nullptr;
    get(tensor_.get(), &first);
    return {first, first + number(torch.dim)};
  }

  std::unique_ptr<void, Status (*)(Opaque)> tensor_;
};

std::int64_t product(const Shape& sizes) {
  std::int64_t count = 1;
  for (const std::int64_t size : sizes) count *= size;
  return count;
}

bool has_negative(const Shape& numbers) {
  return std::ranges::any_of(numbers, [](std::int64_t number) { return number < 0; });
}

void as_strided(Word* stack, Word /*arguments*/, Word /*results*/) {
  const Source x(stack[0]);
  const Shape shape = take_list(stack[1]);
  const Shape strides = take_list(stack[2]);
  const std::int64_t offset = take_optional(stack[3]).value_or(x.offset());
  bool fits = shape.size() == strides.size() && !has_negative(shape) && !has_negative(strides) && offset >= 0;
  if (fits && product(shape) > 0) {
    std::int64_t last = offset;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) last += strides[axis] * (shape[axis] - 1);
    fits = last < x.capacity();
  }
  if (!fits) {
    throw std::runtime_error("as_strided: sizes " + to_string(shape) + ", strides " + to_string(strides) +
                             " and offset " + std::to_string(offset) + " are out of bounds for a storage of " +
                             std::to_string(x.capacity()) + " elements");
  }
  stack[0] = x.view(shape, strides, offset - x.offset());
}

void reshape_alias(Word* stack, Word /*arguments*/, Word /*results*/) {
  const Source x(stack[0]);
  const Shape shape = take_list(stack[1]);
  stack[0] = x.view(shape, take_list(stack[2]));
}

// The strides that show a layout of `from` as `to`, if no copy is needed. Those of axes of size 1 are PyTorch's too,
// since it infers memory formats from them.
std::optional<Shape> strides_of_view(const Shape& from, const Shape& strides, const Shape& to) {
  Shape result(to.size(), 1);
  if (product(from) == 0 && from == to) return strides;
  if (product(from) == 0 || from.empty()) {
    for (std::size_t axis = to.size(); axis-- > 1;)
      result[axis - 1] = result[axis] * std::max<std::int64_t>(to[axis], 1);
    return result;
  }
  // From the back, each run of axes with evenly spaced elements is split into new axes.
  std::size_t left = to.size();
  for (std::size_t axis = from.size(); axis > 0;) {
    const std::int64_t step = strides[--axis];
    std::int64_t length = from[axis];
    while (axis > 0 && (from[axis - 1] == 1 || strides[axis - 1] == length * step)) length *= from[--axis];
    std::int64_t covered = 1;
    for (; left > 0 && (covered < length || to[left - 1] == 1); covered *= to[left]) result[--left] = covered * step;
    if (covered != length) return std::nullopt;
  }
  return result;
}

void view(Word* stack, Word /*arguments*/, Word /*results*/) {
  const Source x(stack[0]);
  const Shape asked = take_list(stack[1]);
  const Shape from = x.shape();
  Shape shape = asked;
  if (std::int64_t* const unknown = std::ranges::find(shape, -1); unknown != shape.end()) {
    *unknown = 1;
    *unknown = product(shape) > 0 ? product(from) / product(shape) : -1;
  }
  if (has_negative(shape) || product(shape) != product(from)) {
    throw std::runtime_error("shape '" + to_string(asked) + "' is invalid for input of size " +
                             std::to_string(product(from)));
  }
  const std::optional<Shape> strides = strides_of_view(from, x.strides(), shape);
  if (!strides) {
    throw std::runtime_error("view size is not compatible with input tensor's size and stride: " + to_string(from) +
                             " with strides " + to_string(x.strides()) + " cannot be " + to_string(shape) +
                             ". Use .reshape(...) instead.");
  }
  stack[0] = x.view(shape, *strides);
}

}  // namespace

void register_views(const std::function<std::uintptr_t(const char*)>& address_of) {
  const auto load = [&]<class Function>(Function& function, const char* name) {
    function = std::bit_cast<Function>(address_of(name));
    if (function == nullptr) throw std::runtime_error(std::string("this PyTorch lacks the function ") + name);
  };
  load(torch.dim, "aoti_torch_get_dim");
  load(torch.sizes, "aoti_torch_get_sizes");
  load(torch.strides, "aoti_torch_get_strides");
  load(torch.offset, "aoti_torch_get_storage_offset");
  load(torch.storage_bytes, "aoti_torch_get_storage_size");
  load(torch.dtype, "aoti_torch_get_dtype");
  load(torch.element_size, "aoti_torch_dtype_element_size");
  load(torch.reinterpret, "aoti_torch__reinterpret_tensor");
  load(torch.delete_tensor, "aoti_torch_delete_tensor_object");
  load(torch.list_size, "torch_list_size");
  load(torch.list_item, "torch_list_get_item");
  load(torch.delete_list, "torch_delete_list");
  load(torch.new_handle, "aoti_torch_new_tensor_handle");
  load(torch.new_list, "torch_new_list_reserve_size");
  load(torch.append, "torch_list_push_back");
  load(torch.call, "torch_call_dispatcher");
  torch.is_inference_mode = std::bit_cast<bool (*)()>(address_of("_ZN3c1013InferenceMode10is_enabledEv"));
  torch.new_optional = std::bit_cast<Status (*)(Word**)>(address_of("torch_new_stable_ivalue"));
  torch.delete_optional = std::bit_cast<Status (*)(Word*)>(address_of("torch_delete_stable_ivalue"));

  Status (*open_library)(const char*, const char*, const char*, std::uint32_t, Opaque*) = nullptr;
  Status (*add_kernel)(Opaque, const char*, void (*)(Word*, Word, Word), Word) = nullptr;
  load(open_library, "aoti_torch_library_init_impl");
  load(add_kernel, "torch_library_impl");
  Opaque library = nullptr;
  if (open_library("aten", "PrivateUse1", "frit", 0, &library) != 0 ||
      add_kernel(library, "as_strided", as_strided, interface_version) != 0 ||
      add_kernel(library, "_reshape_alias", reshape_alias, interface_version) != 0 ||
      add_kernel(library, "view", view, interface_version) != 0)
    throw std::runtime_error("PyTorch refused frit's kernels for views");
}

}  // namespace frit::aten
