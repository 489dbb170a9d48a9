#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace frit::llm {

// Rewrites a text before it is cut into words.
class Normalizer {
 public:
  explicit Normalizer(const nlohmann::json& part);

  std::string operator()(std::string_view text) const;
  [[nodiscard]] bool is_empty() const { return stages_.empty(); }
  [[nodiscard]] bool may_remove_characters() const { return may_remove_characters_; }

 private:
  void add_bert(const nlohmann::json& stage);

  std::vector<std::function<std::string(std::string_view)>> stages_;
  bool may_remove_characters_ = false;
};

}  // namespace frit::llm
