#include "onnx/export/write.hpp"

#include <onnx.pb.h>

#include <bit>

#include "core/shape.hpp"
#include "core/utf8.hpp"
#include "io/file.hpp"

namespace frit::onnx::exporting {
namespace {

namespace fs = std::filesystem;

static_assert(std::endian::native == std::endian::little, "tensors are stored as they lie in memory");

// Shapes and axes stay in the model, where shape inference reads them.
constexpr std::int64_t least_external_bytes = 1024;
constexpr std::int64_t page = 4096;  // So that a runtime can map each tensor.

std::int64_t bytes_of(const Tensor& tensor) {
  return tensor.numel() * static_cast<std::int64_t>(item_size(tensor.dtype()));
}

// The oldest that has the opset, since runtimes refuse those that they do not know.
int ir_version(int opset) { return 7 + int{opset >= 15} + int{opset >= 19} + int{opset >= 21} + int{opset >= 23}; }

void describe(const Graph::Port& port, wire::Value& value) {
  value.set_name(port.name);
  wire::Type::Dense& type = *value.mutable_type()->mutable_tensor();
  type.set_element(element_type(port.wire.dtype));
  wire::Shape& shape = *type.mutable_shape();
  for (const Size size : port.shape) {
    wire::Shape::Dimension& dimension = *shape.add_dimensions();
    if (size.is_fixed()) {
      dimension.set_size(size.constant);
    } else {
      dimension.set_name(text(size.slope == 1 ? "" : text(size.slope, "*"), "batch", size.constant > 0 ? "+" : "",
                              size.constant == 0 ? "" : text(size.constant)));
    }
  }
}

void describe(const Attribute& given, wire::Attribute& attribute) {
  enum Kind : std::uint8_t { Real = 1, Integer = 2, Text = 3, List = 7 };
  attribute.set_name(std::string(given.name));
  if (const auto* real = std::get_if<float>(&given.value)) {
    attribute.set_kind(Real);
    attribute.set_real(*real);
  } else if (const auto* integer = std::get_if<std::int64_t>(&given.value)) {
    attribute.set_kind(Integer);
    attribute.set_integer(*integer);
  } else if (const auto* word = std::get_if<std::string>(&given.value)) {
    attribute.set_kind(Text);
    attribute.set_text(*word);
  } else {
    attribute.set_kind(List);
    for (const std::int64_t item : std::get<Integers>(given.value)) attribute.add_integers(item);
  }
}

// All but the initializers' elements.
wire::Model outline(const Graph& graph) {
  wire::Model model;
  model.set_ir_version(ir_version(graph.opset));
  model.set_producer("frit");
  model.set_producer_version(FRIT_VERSION);
  model.add_opsets()->set_version(graph.opset);
  wire::Graph& body = *model.mutable_graph();
  body.set_name("main");
  for (const Graph::Port& port : graph.inputs) describe(port, *body.add_inputs());
  for (const Graph::Port& port : graph.outputs) describe(port, *body.add_outputs());
  for (const Graph::Node& given : graph.nodes) {
    wire::Node& node = *body.add_nodes();
    node.set_op(given.op);
    node.set_name(graph.names[given.outputs[0].id]);
    for (const Wire input : given.inputs) node.add_inputs(input ? graph.names[input.id] : "");
    for (const Wire output : given.outputs) node.add_outputs(graph.names[output.id]);
    for (const Attribute& attribute : given.attributes) describe(attribute, *node.add_attributes());
  }
  for (const auto& [place, value] : graph.initializers) {
    wire::Tensor& tensor = *body.add_initializers();
    tensor.set_name(graph.names[place.id]);
    tensor.set_element(element_type(value.dtype()));
    for (const std::int64_t size : value.shape()) tensor.add_sizes(size);
  }
  return model;
}

void add_entry(wire::Tensor& tensor, const char* key, const std::string& value) {
  wire::Entry& entry = *tensor.add_external();
  entry.set_key(key);
  entry.set_value(value);
}

// Puts the elements into `model`, or the larger ones into `data` if there is one.
void fill(wire::Model& model, const Graph& graph, io::ReplacedFile* data) {
  const std::vector<char> zeros(page);
  std::int64_t written = 0;
  for (int i = 0; i < std::ssize(graph.initializers); ++i) {
    const Tensor& value = graph.initializers[i].value;
    const std::int64_t bytes = bytes_of(value);
    const std::shared_ptr<const void> elements = value.host_data();
    wire::Tensor& tensor = *model.mutable_graph()->mutable_initializers(i);
    if (data == nullptr || bytes < least_external_bytes) {
      tensor.set_raw(bytes > 0 ? std::string(static_cast<const char*>(elements.get()), bytes) : std::string());
      continue;
    }
    const std::int64_t offset = round_up(written, page);
    data->write(zeros.data(), offset - written);
    data->write(elements.get(), bytes);
    written = offset + bytes;
    tensor.set_is_external(1);
    add_entry(tensor, "location", "");
    add_entry(tensor, "offset", text(offset));
    add_entry(tensor, "length", text(bytes));
  }
}

// Replaces `path` by `model`, whose external tensors are in `data`.
void commit(wire::Model& model, const fs::path& path, const fs::path& data = {}) {
  const std::string location = utf8_name(data.filename());
  for (wire::Tensor& tensor : *model.mutable_graph()->mutable_initializers()) {
    if (tensor.is_external() == 1) tensor.mutable_external(0)->set_value(location);
  }
  if (model.ByteSizeLong() > INT32_MAX) fail<ValueError>("export: even without its weights the model is above 2 GB");
  const std::string bytes = model.SerializeAsString();
  io::ReplacedFile file("export", path);
  file.write(bytes.data(), std::ssize(bytes));
  file.commit();
}

fs::path with_suffix(fs::path path, const std::string& suffix) { return path += suffix; }

}  // namespace

void write_model(const Graph& graph, const fs::path& path, std::int64_t most_bytes) {
  constexpr std::int64_t framing = 16;  // At most this much goes with a tensor's elements.
  wire::Model model = outline(graph);
  auto total = static_cast<std::int64_t>(model.ByteSizeLong());
  bool has_large = false;
  for (const auto& [place, value] : graph.initializers) {
    total += bytes_of(value) + framing;
    has_large = has_large || bytes_of(value) >= least_external_bytes;
  }
  if (!has_large || total <= std::min<std::int64_t>(most_bytes, INT32_MAX)) {
    fill(model, graph, nullptr);
    commit(model, path);
    return;
  }

  // Two files cannot be replaced at once. So if old weights are there, the model first moves to a spare name.
  const fs::path data = with_suffix(path, ".data");
  fs::path spare = data;
  std::error_code error;
  for (int number = 1; fs::exists(fs::symlink_status(spare, error)); ++number)
    spare = with_suffix(data, text(".", number));
  io::ReplacedFile file("export", spare);
  fill(model, graph, &file);
  file.commit();
  try {
    commit(model, path, spare);
  } catch (...) {
    fs::remove(spare, error);
    throw;
  }
  // Without links, or the right to remove the old weights, the model is whole as it stands.
  if (spare == data || !fs::is_regular_file(fs::symlink_status(data, error)) || !fs::remove(data, error)) return;
  fs::create_hard_link(spare, data, error);
  if (error) return;
  commit(model, path, data);
  fs::remove(spare, error);
}

}  // namespace frit::onnx::exporting
