#include "onnx/importer/operator.hpp"

#include <map>

namespace frit::onnx::importer {

const Operator* find_operator(std::string_view name) {
  static const std::map<std::string_view, const Operator*> table = [] {
    std::map<std::string_view, const Operator*> all;
    for (const Operators group :
         {attention_operators(), control_operators(), conversion_operators(), convolution_operators(),
          creation_operators(), detection_operators(), elementwise_operators(), fused_operators(), indexing_operators(),
          layout_operators(), normalization_operators(), pooling_operators(), product_operators(),
          recurrent_operators(), reduction_operators(), resize_operators(), sampling_operators(), sequence_operators(),
          signal_operators()}) {
      for (const Operator& op : group) all[op.name] = &op;
    }
    return all;
  }();
  const auto found = table.find(name);
  return found == table.end() ? nullptr : found->second;
}

}  // namespace frit::onnx::importer
