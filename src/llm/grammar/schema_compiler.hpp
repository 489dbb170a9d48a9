#pragma once

#include <map>
#include <optional>

#include "llm/grammar/expressions.hpp"
#include "llm/grammar/schema_document.hpp"

namespace frit::llm::grammar {

// Its members give the expression for the JSON texts that fit all of some schemas, or `never`.
class SchemaCompiler {
 public:
  SchemaCompiler(Expressions& all, std::string_view source);

  Expression root();

 private:
  // A bit for each of JSON's types. Numbers are integers and fractions.
  using Types = unsigned;
  struct Counts {
    std::uint32_t least = 0;
    std::uint32_t most = unbounded;
  };
  struct Compiled {
    std::optional<Expression> expression;
    std::optional<Expression> rule;  // Made if the schema is met again while it is being compiled.
  };
  struct Property {
    std::string name;
    bool is_required = false;
  };

  // In schema.cpp.
  Expression value(const Schemas& unexpanded);
  Expression branches(const Schemas& schemas, Schemas decided);
  void check_exclusive(const Schemas& schemas, const Schemas& decided, const Schema& alternatives);
  Expression typed(const Schemas& schemas);
  Expression of_types(const Schemas& schemas, Types types);
  Expression listed(const Schemas& schemas, Types types);
  bool obeys(const Schemas& schemas, const Schema& constant);
  [[nodiscard]] Types types_in(const Schema& names) const;
  Expression impossible(const Schema& where, const char* reason);
  static Counts counts(const Schemas& schemas, const char* least, const char* most);

  // In schema_scalars.cpp.
  Expression string(const Schemas& schemas);
  Expression matching(const Schema& where, const std::string& pattern);
  Expression number(const Schemas& schemas, bool is_integer);
  static std::string decimal(const Schema& number);

  // In schema_containers.cpp.
  Expression array(const Schemas& schemas);
  Expression object(const Schemas& schemas);
  std::vector<Property> properties_of(const Schemas& schemas);
  Expression named_member(const Schemas& schemas, const std::string& name);
  Expression other_member(const Schemas& schemas, const std::vector<Property>& named);
  Expression allowed_keys(const Schemas& schemas);
  Expression quoted(Expression inside) { return all_.sequence({all_.literal("\""), inside, all_.literal("\"")}); }

  Expressions& all_;
  SchemaDocument document_;
  const Schema any_string_{{"type", "string"}};
  Expression character_;
  Expression space_;
  Expression comma_;
  Expression colon_;
  std::map<Schemas, Compiled> compiled_;
  std::map<std::string, Expression> patterns_;
  int depth_ = 0;
  // The last contradiction that was found.
  const Schema* impossible_at_ = nullptr;
  const char* why_impossible_ = "";
};

}  // namespace frit::llm::grammar
