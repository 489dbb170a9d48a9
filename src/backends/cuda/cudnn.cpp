// cuDNN is called through its C graph interface, since conda-forge lacks its C++ front end.
#include "backends/cuda/cudnn.hpp"

#include <algorithm>

#include "core/disk_cache.hpp"

namespace frit::cuda::cudnn {
namespace {

struct Cudnn {
  SharedLibrary library{"cuDNN", text("libcudnn.so.", CUDNN_MAJOR), text("cudnn64_", CUDNN_MAJOR, ".dll")};
  FRIT_FUNCTION(cudnnCreate);
  FRIT_FUNCTION(cudnnGetVersion);
  FRIT_FUNCTION(cudnnGetErrorString);
  FRIT_FUNCTION(cudnnGetLastErrorString);
  FRIT_FUNCTION(cudnnSetStream);
  FRIT_FUNCTION(cudnnBackendCreateDescriptor);
  FRIT_FUNCTION(cudnnBackendDestroyDescriptor);
  FRIT_FUNCTION(cudnnBackendSetAttribute);
  FRIT_FUNCTION(cudnnBackendGetAttribute);
  FRIT_FUNCTION(cudnnBackendFinalize);
  FRIT_FUNCTION(cudnnBackendExecute);
};

const Cudnn& api() {
  static const Cudnn functions;
  return functions;
}

void check(cudnnStatus_t status) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  if (status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED)
    fail<OutOfMemory>("out of memory on cuda in cuDNN");
  std::array<char, 512> details{};
  api().cudnnGetLastErrorString(details.data(), details.size() - 1);
  fail<DeviceError>("cuDNN refused: ", api().cudnnGetErrorString(status), " ", details.data());
}

cudnnHandle_t handle_for(const Gpu& gpu) {
  static std::array<cudnnHandle_t, 256> handles{};
  cudnnHandle_t& handle = handles[gpu.device().index()];
  if (handle == nullptr) check(api().cudnnCreate(&handle));
  return handle;
}

// How many values there are, or 0 on failure.
std::int64_t read(const Descriptor& from, cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                  std::int64_t room, void* values) {
  std::int64_t count = 0;
  return api().cudnnBackendGetAttribute(from.get(), name, type, room, &count, values) == CUDNN_STATUS_SUCCESS ? count
                                                                                                              : 0;
}

std::int64_t read_number(const Descriptor& from, cudnnBackendAttributeName_t name) {
  std::int64_t number = 0;
  read(from, name, CUDNN_TYPE_INT64, 1, &number);
  return number;
}

// Transforms spread one NaN over a whole tile and lose digits, so Winograd's and Fourier's are never taken.
bool is_allowed(const Descriptor& configuration, Liberties liberties) {
  const Descriptor engine(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  cudnnBackendDescriptor_t handle = engine.get();
  if (read(configuration, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, static_cast<void*>(&handle)) ==
      0)
    return false;
  std::array<cudnnBackendNumericalNote_t, CUDNN_NUMERICAL_NOTE_TYPE_COUNT> notes{};
  const std::int64_t count =
      read(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, notes.size(), notes.data());
  return std::all_of(notes.begin(), notes.begin() + std::min(count, std::ssize(notes)),
                     [&](cudnnBackendNumericalNote_t note) {
                       if (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE) return liberties.tensor_cores;
                       if (note == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC) return liberties.any_order;
                       return note == CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP;
                     });
}

}  // namespace

std::size_t version() { return api().cudnnGetVersion(); }

cudnnDataType_t type_of(DType dtype) {
  if (item_size(dtype) == 2) return dtype == float16 ? CUDNN_DATA_HALF : CUDNN_DATA_BFLOAT16;
  return dtype == float32 ? CUDNN_DATA_FLOAT : CUDNN_DATA_INT64;
}

Descriptor::Descriptor(cudnnBackendDescriptorType_t type) {
  cudnnBackendDescriptor_t handle = nullptr;
  check(api().cudnnBackendCreateDescriptor(type, &handle));
  handle_.reset(handle, api().cudnnBackendDestroyDescriptor);
}

Descriptor& Descriptor::set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, std::int64_t count,
                            const void* values) {
  check(api().cudnnBackendSetAttribute(get(), name, type, count, values));
  return *this;
}

Descriptor& Descriptor::set(cudnnBackendAttributeName_t name, const Descriptor& part) {
  parts_.push_back(part);
  return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, part.get());
}

Descriptor& Descriptor::finalize() {
  check(api().cudnnBackendFinalize(get()));
  return *this;
}

bool Descriptor::try_finalize() const { return api().cudnnBackendFinalize(get()) == CUDNN_STATUS_SUCCESS; }

Graph::Graph(Gpu& gpu) : gpu_(gpu), handle_(handle_for(gpu)) {}

Descriptor Graph::describe(const Shape& shape, const Strides& strides, cudnnDataType_t type, std::int64_t alignment) {
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, type)
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, shape)
      .set(CUDNN_ATTR_TENSOR_STRIDES, strides)
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, ++tensors_)
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, alignment);
}

void Graph::bind(const Binding& binding) {
  bound_ids_.push_back(tensors_);
  bindings_.push_back(binding);
}

Tensor Graph::operand(std::size_t address, DType dtype, const Shape& shape, const Strides& strides,
                      std::int64_t skipped) {
  Descriptor tensor = describe(shape, strides, type_of(dtype), skipped % 16 == 0 ? 16 : 8);
  bind({.address = address, .skipped = skipped});
  return {tensor.finalize(), shape, strides};
}

Tensor Graph::scratch(const Shape& shape) {
  Descriptor tensor = describe(shape, dense_strides(shape), CUDNN_DATA_FLOAT);
  bind({.skipped = scratch_bytes_});
  scratch_bytes_ += round_up(4 * numel(shape), 256);
  return {tensor.finalize(), shape, dense_strides(shape)};
}

Tensor Graph::intermediate(const Shape& shape, const Strides& strides, cudnnDataType_t type) {
  return {describe(shape, strides, type).set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, true).finalize(), shape,
          strides};
}

Tensor Graph::constant(double value) {
  const Shape ones{1, 1, 1, 1};
  Descriptor tensor = describe(ones, ones, CUDNN_DATA_FLOAT, 4);
  bind({.constant = &constants_.emplace_back(value)});
  return {tensor.set(CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, true).finalize(), ones, ones};
}

bool Graph::build(Choice& choice) {
  if (choice.plan || !choice.configuration) return choice.plan.has_value();
  Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
  plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle_)
      .set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, *choice.configuration);
  if (!plan.try_finalize()) return false;
  const std::int64_t bytes = read_number(plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE);
  if (choices_.empty()) kernel_bytes_ = bytes;
  if (bytes <= kernel_bytes_) choice.plan = plan;
  return choice.plan.has_value();
}

void Graph::find_choices(const Descriptor& graph, cudnnBackendHeurMode_t mode, Liberties liberties, std::size_t most) {
  constexpr std::int64_t most_spare_workspace = 256 << 20;
  Descriptor heuristics(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristics.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
      .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
  if (!heuristics.try_finalize()) return;
  kept_.push_back(heuristics);
  const std::int64_t offered =
      read(heuristics, CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, nullptr);
  std::vector<Descriptor> configurations;
  std::vector<cudnnBackendDescriptor_t> handles;
  while (std::ssize(handles) < offered)
    handles.push_back(configurations.emplace_back(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR).get());
  const std::int64_t count = read(heuristics, CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, offered,
                                  static_cast<void*>(handles.data()));
  for (std::int64_t i = 0; i < std::min(count, offered) && choices_.size() < most; ++i) {
    Choice choice{.configuration = configurations[i]};
    if (!is_allowed(configurations[i], liberties)) continue;
    const std::int64_t bytes =
        choices_.empty() ? 0 : read_number(configurations[i], CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE);
    if (bytes > most_spare_workspace || (choices_.empty() && !build(choice))) continue;
    kernel_bytes_ = std::max(kernel_bytes_, bytes);
    choices_.push_back(std::move(choice));
  }
}

bool Graph::restore(const std::string& key) {
  const std::optional<std::string> saved = disk_cache::find(key);
  if (!saved) return false;
  Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
  plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle_);
  const cudnnStatus_t status = api().cudnnBackendSetAttribute(plan.get(), CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION,
                                                              CUDNN_TYPE_CHAR, std::ssize(*saved), saved->c_str());
  if (status != CUDNN_STATUS_SUCCESS || !plan.try_finalize()) return false;
  kernel_bytes_ = read_number(plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE);
  choices_.push_back({.plan = plan});
  return true;
}

bool Graph::plan(Liberties liberties, std::size_t most, const std::string& cache_key) {
  const std::string key =
      text("cudnn ", api().cudnnGetVersion(), " ", device_name(gpu_.device().index()), " ", cache_key);
  if (!cache_key.empty() && restore(key)) return true;
  std::vector<cudnnBackendDescriptor_t> handles;
  handles.reserve(operations_.size());
  for (const Descriptor& operation : operations_) handles.push_back(operation.get());
  Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  graph
      .set(CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::ssize(handles),
           static_cast<const void*>(handles.data()))
      .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle_);
  if (!graph.try_finalize()) return false;
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    if (choices_.empty()) find_choices(graph, mode, liberties, most);
  }
  if (choices_.empty()) return false;
  if (const std::optional<Descriptor>& built = choices_[0].plan; built && !cache_key.empty()) {
    constexpr auto form = CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION;
    std::string saved(read(*built, form, CUDNN_TYPE_CHAR, 0, nullptr), '\0');
    if (read(*built, form, CUDNN_TYPE_CHAR, std::ssize(saved), saved.data()) > 0) disk_cache::insert(key, saved);
  }
  return true;
}

void Graph::enqueue(std::size_t algorithm, Addresses addresses, CUstream stream) {
  Choice& choice = choices_[algorithm];
  build(choice);
  if (!choice.plan) fail<DeviceError>("cuDNN cannot build a kernel that it has offered");
  auto* const workspace = static_cast<std::byte*>(addresses.back());
  SmallVector<void*, 16> pointers;
  for (const Binding& binding : bindings_) {
    std::byte* start = binding.address ? static_cast<std::byte*>(addresses[*binding.address]) : workspace;
    pointers.push_back(binding.constant != nullptr ? static_cast<void*>(binding.constant) : start + binding.skipped);
  }
  Descriptor operands(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  operands
      .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, std::ssize(pointers),
           static_cast<const void*>(pointers.data()))
      .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, bound_ids_)
      .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace + scratch_bytes_)
      .finalize();
  check(api().cudnnSetStream(handle_, stream));
  check(api().cudnnBackendExecute(handle_, choice.plan->get(), operands.get()));
}

}  // namespace frit::cuda::cudnn

void frit::cuda::require_cudnn() { cudnn::api(); }
