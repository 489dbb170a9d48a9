#pragma once

#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

namespace frit::llm::grammar {

// Properties are generated in the order in which the schema lists them.
using Schema = nlohmann::ordered_json;
// Schemas that one value must all fit.
using Schemas = std::vector<const Schema*>;

// Null if the schema lacks the keyword.
const Schema* keyword(const Schema& schema, const char* name);
// The values that the schemas have for a keyword.
Schemas keywords(const Schemas& schemas, const char* name);

// A parsed JSON Schema. Its members raise `ValueError`.
class SchemaDocument {
 public:
  explicit SchemaDocument(std::string_view source);

  [[nodiscard]] const Schema& root() const { return root_; }
  // Adds `schema` and those of its `$ref` and `allOf`, but for any that constrain nothing themselves. Their keywords
  // are known, and have values of the right types.
  void expand(const Schema& schema, Schemas& into, int depth = 0);
  // Such as "#/properties/age".
  [[nodiscard]] std::string path_of(const Schema& part) const;
  [[noreturn]] void refuse(const Schema& part, const std::string& reason) const;

 private:
  [[nodiscard]] bool check_keywords(const Schema& schema) const;
  [[nodiscard]] const Schema& resolve(const Schema& reference) const;

  Schema root_;
  std::map<const Schema*, Schema> required_tags_;  // For each discriminator.
  std::size_t visits_ = 0;
};

}  // namespace frit::llm::grammar
