#include <nlohmann/json.hpp>

#include "core/json_limits.hpp"
#include "llm/templates/jinja_values.hpp"
#include "llm/tokenizer/utf8.hpp"

namespace frit::llm::jinja {
namespace {

// Unlike a parsed document, the parser's events keep the order of members and the digits of huge integers.
class ValueBuilder final : public nlohmann::json_sax<nlohmann::json> {
 public:
  explicit ValueBuilder(std::string_view what) : what_(what), open_(1) {}

  Value result() && { return std::move(open_[0].items[0]); }

  bool null() override { return add(None()); }
  bool boolean(bool truth) override { return add(Value(truth)); }
  bool number_integer(std::int64_t number) override { return add(integer(number)); }
  bool number_unsigned(std::uint64_t number) override {
    return number <= INT64_MAX ? add(integer(static_cast<std::int64_t>(number)))
                               : number_float(static_cast<double>(number), std::to_string(number));
  }
  bool number_float(double number, const std::string& digits) override {
    const bool is_integer = digits.find_first_not_of("-0123456789") == std::string::npos;
    return add(Real{number, is_integer ? std::make_shared<const std::string>(digits) : nullptr});
  }
  bool string(std::string& bytes) override { return add(Text(bytes, true)); }
  bool binary(binary_t& /*bytes*/) override { return false; }
  bool key(std::string& name) override {
    open_.back().key = name;
    return true;
  }
  bool start_object(std::size_t /*size*/) override { return open(true); }
  bool start_array(std::size_t /*size*/) override { return open(false); }
  bool end_object() override { return close({std::move(open_.back().members), Flavor::ForeignKeys}); }
  bool end_array() override { return close(std::move(open_.back().items)); }
  bool parse_error(std::size_t position, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) override {
    fail<ValueError>(what_, " is not valid JSON, at byte ", position);
  }

 private:
  struct Container {
    bool is_object = false;
    std::string key = {};
    Dict members = {};
    List items = {};
  };

  bool open(bool is_object) {
    open_.push_back({is_object});
    return true;
  }

  bool close(Value container) {
    open_.pop_back();
    return add(std::move(container));
  }

  bool add(Value value) {
    Container& parent = open_.back();
    if (parent.is_object) {
      assign(parent.members, parent.key, std::move(value));
    } else {
      parent.items.push_back(std::move(value));
      check_count(std::ssize(parent.items));
    }
    return true;
  }

  std::string_view what_;
  std::vector<Container> open_;
};

}  // namespace

Value from_json(std::string_view what, std::string_view json) {
  check_utf8(what, json);
  if (const std::optional<std::string> why = json_past_limits(json)) fail<ValueError>(what, " ", *why);
  ValueBuilder builder(what);
  nlohmann::json::sax_parse(json, &builder);
  return std::move(builder).result();
}

}  // namespace frit::llm::jinja
