// Turns protobuf's messages into plain structs. Strings are moved out of them, so that a model is in memory once.
#include "onnx/importer/source.hpp"

#include <algorithm>
#include <climits>
#include <cstring>

#include "core/shape.hpp"
#include "core/text.hpp"
#include "core/utf8.hpp"
#include "frit/ops/creation.hpp"
#include "onnx.pb.h"
#include "onnx/importer/external_data.hpp"
#include "onnx/importer/names.hpp"
#include "onnx/importer/value.hpp"

namespace frit::onnx::importer {
namespace {

template <class T>
using List = google::protobuf::RepeatedPtrField<T>;

constexpr std::int64_t most_sparse_bytes = std::int64_t{1} << 28;

std::string default_domain_as_empty(const std::string& domain) { return domain == "ai.onnx" ? "" : domain; }

std::string checked_name(std::string name) {
  if (!is_utf8(name)) fail<FileError>("the name ", in_quotes(name), " is not UTF-8");
  return name;
}

Shape checked_shape(const google::protobuf::RepeatedField<std::int64_t>& sizes) {
  if (sizes.size() > max_rank) fail<FileError>("it has ", sizes.size(), " dimensions; the most is ", max_rank);
  Shape shape(sizes.begin(), sizes.end());
  double count = 1;
  for (const std::int64_t size : shape) count *= static_cast<double>(std::max<std::int64_t>(size, 1));
  if (count > 0x1p48 || std::ranges::any_of(shape, [](std::int64_t size) { return size < 0; }))
    fail<FileError>("it has the shape ", shape);
  return shape;
}

// The lowest `bits` of each number, one after the other.
template <class T>
std::string packed(const google::protobuf::RepeatedField<T>& numbers, std::size_t bits) {
  std::string bytes((numbers.size() * bits + 7) / 8, '\0');
  for (int i = 0; i < numbers.size(); ++i) {
    std::uint64_t word = 0;
    std::memcpy(&word, &numbers[i], sizeof(T));
    if (bits % 8 == 0) {
      std::memcpy(&bytes[i * bits / 8], &word, bits / 8);
      continue;
    }
    for (std::size_t bit = 0, at = i * bits; bit < bits; ++bit, ++at)
      bytes[at / 8] = static_cast<char>(bytes[at / 8] | ((word >> bit) & 1) << (at % 8));
  }
  return bytes;
}

std::string take_bytes(wire::Tensor& tensor, const ElementType& type) {
  if (!tensor.raw().empty()) return std::move(*tensor.mutable_raw());
  if (!type.widened) {
    if (type.dtype == float32 || type.dtype == complex64) return packed(tensor.floats(), 32);
    if (type.dtype == float64 || type.dtype == complex128) return packed(tensor.doubles(), 64);
    if (type.dtype == int64) return packed(tensor.int64s(), 64);
    if (type.dtype == uint32 || type.dtype == uint64) return packed(tensor.uint64s(), type.bits);
  }
  return packed(tensor.int32s(), type.bits < 6 ? 8 : type.bits);  // Smaller elements come packed into bytes.
}

SourceValue read_value(const wire::Value& value) {
  const wire::Type& type = value.type();
  SourceValue result{{checked_name(value.name())}, type.tensor().element()};
  if (type.has_sequence()) result.other_kind = "sequence";
  if (type.has_map()) result.other_kind = "map";
  if (type.has_sparse_tensor()) result.other_kind = "sparse tensor";
  if (type.has_maybe()) result.other_kind = "optional value";
  if (const ElementType* element = find_element(result.element)) result.info.dtype = element->dtype;
  if (!type.tensor().has_shape()) return result;
  if (type.tensor().shape().dimensions_size() > max_rank)
    fail<FileError>(in_quotes(value.name()), " has more than ", max_rank, " dimensions");
  std::vector<Dimension>& shape = result.info.shape.emplace();
  for (const wire::Shape::Dimension& dimension : type.tensor().shape().dimensions()) {
    // Some programs write -1 for a size that is open.
    const bool is_fixed = dimension.has_size() && dimension.size() >= 0;
    shape.push_back(is_fixed ? Dimension{dimension.size()} : Dimension{.name = checked_name(dimension.name())});
  }
  return result;
}

Opsets read_opsets(const List<wire::Opset>& opsets) {
  Opsets result;
  for (const wire::Opset& opset : opsets) result[default_domain_as_empty(opset.domain())] = opset.version();
  return result;
}

class Reader {
 public:
  explicit Reader(ExternalData* external) : external_(external) {}

  SourceGraph read_graph(wire::Graph& graph, int depth) {
    if (depth > most_nesting) fail<FileError>("its graphs nest more than ", most_nesting, " deep");
    SourceGraph result{read_nodes(*graph.mutable_nodes(), depth)};
    for (wire::Tensor& tensor : *graph.mutable_initializers()) result.initializers.push_back(read_tensor(tensor));
    for (wire::SparseTensor& tensor : *graph.mutable_sparse_initializers())
      result.initializers.push_back(read_sparse(tensor));
    for (const wire::Value& value : graph.inputs()) result.inputs.push_back(read_value(value));
    for (const wire::Value& value : graph.outputs()) result.outputs.push_back(read_value(value));
    return result;
  }

  std::vector<SourceNode> read_nodes(List<wire::Node>& nodes, int depth) {
    std::vector<SourceNode> result;
    for (wire::Node& node : nodes) {
      for (const std::string& name : node.outputs()) checked_name(name);
      result.push_back({node.name(),
                        default_domain_as_empty(node.domain()),
                        node.op(),
                        node.overload(),
                        {node.inputs().begin(), node.inputs().end()},
                        {node.outputs().begin(), node.outputs().end()},
                        read_attributes(*node.mutable_attributes(), depth)});
    }
    return result;
  }

  Attributes read_attributes(List<wire::Attribute>& attributes, int depth) {
    Attributes result;
    for (wire::Attribute& attribute : attributes)
      result[attribute.name()] = std::make_shared<Attribute>(read_attribute(attribute, depth));
    return result;
  }

 private:
  Attribute read_attribute(wire::Attribute& attribute, int depth) {
    using enum Attribute::Kind;
    constexpr int sparse_tensor = 11;
    const int kind = attribute.kind();
    Attribute result{.kind = kind > 0 && kind <= static_cast<int>(Texts) ? static_cast<Attribute::Kind>(kind) : Other,
                     .reference = attribute.reference()};
    if (!result.reference.empty()) return result;
    if (result.kind == Real) result.reals = {attribute.real()};
    if (result.kind == Integer) result.integers = {attribute.integer()};
    if (result.kind == Text) result.texts = {attribute.text()};
    if (result.kind == Reals) result.reals.assign(attribute.reals().begin(), attribute.reals().end());
    if (result.kind == Integers) result.integers.append(attribute.integers().begin(), attribute.integers().end());
    if (result.kind == Texts) result.texts.assign(attribute.texts().begin(), attribute.texts().end());
    if (result.kind == Tensor) result.tensor = read_tensor(*attribute.mutable_tensor());
    if (const frit::Tensor& values = result.tensor.values;
        values.defined() && values.numel() == 1 && !is_complex(values.dtype()))
      result.tensor.number = Value(values).items()[0];
    if (kind == sparse_tensor) result = {.kind = Tensor, .tensor = read_sparse(*attribute.mutable_sparse_tensor())};
    if (result.kind == Graph) {
      wire::Graph graph;
      if (!graph.ParseFromString(std::string(std::move(*attribute.mutable_graph()))))
        fail<FileError>("the graph ", in_quotes(attribute.name()), " is damaged");
      result.graph = std::make_shared<SourceGraph>(read_graph(graph, depth + 1));
    }
    return result;
  }

  SourceTensor read_tensor(wire::Tensor& tensor) try {
    SourceTensor result{checked_name(tensor.name()), tensor.element(), checked_shape(tensor.sizes()),
                        tensor.is_external() == 1};
    const ElementType* const type = find_element(result.element);
    if (type == nullptr || external_ == nullptr) return result;
    const auto length = static_cast<std::uint64_t>(ceil_div(numel(result.shape) * type->bits, 8));
    if (result.is_external) {
      std::map<std::string, std::string> keys;
      for (const wire::Entry& entry : tensor.external()) keys[entry.key()] = entry.value();
      result.values = unpack_elements(external_->find(keys, length), result.shape, *type);
      return result;
    }
    const std::string bytes = take_bytes(tensor, *type);
    if (bytes.size() != length)
      fail<FileError>(type->name, " ", result.shape, " needs ", length, " bytes, but it has ", bytes.size());
    result.values = unpack_elements(std::as_bytes(std::span(bytes)), result.shape, *type);
    return result;
  } catch (const FileError& error) {
    fail<FileError>("the tensor ", in_quotes(tensor.name()), ": ", error.what());
  }

  // Its indices are row-major positions, or rows of coordinates.
  SourceTensor read_sparse(wire::SparseTensor& sparse) {
    SourceTensor result = read_tensor(*sparse.mutable_values());
    const SourceTensor indices = read_tensor(*sparse.mutable_indices());
    const auto refuse = [&](std::string_view why) {
      fail<FileError>("the sparse tensor ", in_quotes(result.name), " ", why);
    };
    const std::int64_t count = numel(result.shape);
    result.shape = checked_shape(sparse.sizes());
    if (!result.values.defined()) return result;
    const Shape sizes = indices.shape.size() == 1 ? Shape{numel(result.shape)} : result.shape;
    if (!indices.values.defined() || indices.values.dtype() != int64 ||
        numel(indices.shape) != count * std::ssize(sizes))
      refuse("has indices that do not fit its values");
    const auto size = static_cast<std::int64_t>(item_size(result.values.dtype()));
    sparse_bytes_ += numel(result.shape) * size;
    if (sparse_bytes_ > most_sparse_bytes) refuse("is too large: dense, all sparse tensors may take 256 MiB");
    const std::vector<std::int64_t> coordinates = indices.values.to_vector<std::int64_t>();
    const std::shared_ptr<const void> values = result.values.host_data();
    std::vector<std::byte> dense(numel(result.shape) * size);
    for (std::int64_t i = 0, next = 0; i < count; ++i) {
      std::int64_t position = 0;
      for (const std::int64_t length : sizes) {
        if (coordinates[next] < 0 || coordinates[next] >= length) refuse("has an index that is out of range");
        position = position * length + coordinates[next++];
      }
      std::memcpy(&dense[position * size], static_cast<const std::byte*>(values.get()) + i * size, size);
    }
    result.values = from_bytes(dense, result.shape, result.values.dtype(), {.device = Device()});
    return result;
  }

  ExternalData* external_;
  std::int64_t sparse_bytes_ = 0;
};

}  // namespace

Source read_source(std::span<const std::byte> bytes, ExternalData* external) {
  if (bytes.size() > INT_MAX) fail<FileError>("it is larger than the 2 GiB that ONNX allows without external data");
  const std::string_view start(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  if (start.starts_with("version https://git-lfs")) fail<FileError>("it is a Git LFS pointer; run git lfs pull");
  wire::Model model;
  if (!model.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())) || !model.has_graph())
    fail<FileError>("it is not an ONNX model, or is damaged or cut short");
  Reader reader(external);
  Source source{.ir_version = model.ir_version(),
                .producer = model.producer() + (model.producer_version().empty() ? "" : " ") + model.producer_version(),
                .opsets = read_opsets(model.opsets()),
                .graph = reader.read_graph(*model.mutable_graph(), 0)};
  if (source.opsets.empty()) fail<FileError>("it names no opset, so it is damaged or cut short");
  for (const wire::Entry& entry : model.metadata()) source.metadata.emplace_back(entry.key(), entry.value());
  for (wire::Function& function : *model.mutable_functions()) {
    const SourceNode call{
        .domain = default_domain_as_empty(function.domain()), .op = function.name(), .overload = function.overload()};
    source.functions[call.full_op()] = {{function.inputs().begin(), function.inputs().end()},
                                        {function.outputs().begin(), function.outputs().end()},
                                        reader.read_nodes(*function.mutable_nodes(), 1),
                                        reader.read_attributes(*function.mutable_defaults(), 1),
                                        read_opsets(function.opsets())};
  }
  return source;
}

}  // namespace frit::onnx::importer
