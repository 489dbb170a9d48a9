#pragma once

#include <cudnn_graph.h>

#include <deque>
#include <initializer_list>
#include <optional>
#include <vector>

#include "backends/cuda/library_call.hpp"

// cuDNN's graph interface.
namespace frit::cuda::cudnn {

std::size_t version();

cudnnDataType_t type_of(DType dtype);

class Descriptor {
 public:
  explicit Descriptor(cudnnBackendDescriptorType_t type);

  Descriptor& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, std::int64_t count,
                  const void* values);
  template <class Value>
  Descriptor& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, const Value& value) {
    return set(name, type, 1, static_cast<const void*>(&value));
  }
  Descriptor& set(cudnnBackendAttributeName_t name, std::int64_t number) { return set(name, CUDNN_TYPE_INT64, number); }
  Descriptor& set(cudnnBackendAttributeName_t name, const Shape& numbers) {
    return set(name, CUDNN_TYPE_INT64, std::ssize(numbers), numbers.data());
  }
  // It is kept alive, since cuDNN may go on referring to it.
  Descriptor& set(cudnnBackendAttributeName_t name, const Descriptor& part);

  Descriptor& finalize();
  [[nodiscard]] bool try_finalize() const;
  [[nodiscard]] cudnnBackendDescriptor_t get() const { return handle_.get(); }

 private:
  std::shared_ptr<std::remove_pointer_t<cudnnBackendDescriptor_t>> handle_;
  std::vector<Descriptor> parts_;
};

struct Tensor {
  Descriptor descriptor;
  Shape shape;
  Strides strides;
};

// What a kernel may do to its numbers.
struct Liberties {
  bool tensor_cores = true;
  bool any_order = true;
};

// Operations on tensors, and then the call that runs them.
class Graph final : public LibraryCall {
 public:
  explicit Graph(Gpu& gpu);

  // The anchor op's operand number `address`, from `skipped` bytes on.
  Tensor operand(std::size_t address, DType dtype, const Shape& shape, const Strides& strides,
                 std::int64_t skipped = 0);
  // A dense float32 tensor in the workspace.
  Tensor scratch(const Shape& shape);
  // A tensor that is never stored.
  Tensor intermediate(const Shape& shape, const Strides& strides, cudnnDataType_t type);
  Tensor constant(double value);
  void add(Descriptor& operation) { operations_.push_back(operation.finalize()); }

  // Finds up to `most` kernels, and builds the first. False if there is none. With a `cache_key`, that one is kept on
  // the disk, since cuDNN may have to compile it.
  bool plan(Liberties liberties, std::size_t most, const std::string& cache_key = {});

  [[nodiscard]] std::int64_t workspace_bytes() const override { return scratch_bytes_ + kernel_bytes_; }

 private:
  struct Binding {
    std::optional<std::size_t> address;  // Without one, it is in the workspace or a constant.
    std::int64_t skipped = 0;
    float* constant = nullptr;
  };

  struct Choice {
    std::optional<Descriptor> configuration;
    std::optional<Descriptor> plan;
  };

  Descriptor describe(const Shape& shape, const Strides& strides, cudnnDataType_t type, std::int64_t alignment = 16);
  void bind(const Binding& binding);
  void find_choices(const Descriptor& graph, cudnnBackendHeurMode_t mode, Liberties liberties, std::size_t most);
  bool build(Choice& choice);
  bool restore(const std::string& key);
  [[nodiscard]] std::size_t algorithms() const override { return choices_.size(); }
  void enqueue(std::size_t algorithm, Addresses addresses, CUstream stream) override;

  Gpu& gpu_;
  cudnnHandle_t handle_;
  std::int64_t tensors_ = 0;
  Shape bound_ids_;
  std::vector<Binding> bindings_;
  std::deque<float> constants_;
  std::vector<Descriptor> operations_;
  std::vector<Descriptor> kept_;
  std::vector<Choice> choices_;
  std::int64_t scratch_bytes_ = 0;
  std::int64_t kernel_bytes_ = 0;
};

}  // namespace frit::cuda::cudnn
