#pragma once

#include <memory>
#include <vector>

#include "frit/tensor.hpp"

namespace frit::kernel {
class Download;
}

namespace frit::ops {

// Computes a small tensor and starts its copy to the host. Unlike an ordinary read, `values` then does not wait for
// the work that was started in between. It is exported for frit::llm, and is no part of the public API.
class FRIT_API LaterRead {
 public:
  // Of int32 or float32, with at least one element.
  explicit LaterRead(const Tensor& x);

  [[nodiscard]] const Tensor& tensor() const { return tensor_; }

  // To be called once, with the tensor's own element type.
  template <class Element>
  std::vector<Element> values() {
    static_assert(sizeof(Element) == 4);
    std::vector<Element> all(tensor_.numel());
    read(all.data());
    return all;
  }

 private:
  void read(void* target);

  Tensor tensor_;
  std::shared_ptr<kernel::Download> download_;
};

}  // namespace frit::ops
