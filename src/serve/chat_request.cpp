#include "serve/chat_request.hpp"

namespace frit::serve {
namespace {

void read_tool_choice(const Json& choice, llm::ChatOptions& options) {
  if (choice.is_null() || choice == "auto") return;
  const Json& name = field(field(choice, "function"), "name");
  if (choice == "none") {
    options.tool_choice = llm::ToolChoice::None;
  } else if (choice == "required") {
    options.tool_choice = llm::ToolChoice::Required;
  } else if (field(choice, "type") == "function" && name.is_string() && name != Json("")) {
    options.required_tool = name.get<std::string>();
  } else {
    refuse_field("tool_choice", R"(must be 'none', 'auto', 'required' or {"type": "function", "function": {"name"}})");
  }
}

std::string read_template_arguments(const Json& request) {
  Json arguments = field(request, "chat_template_kwargs");
  if (!arguments.is_null() && !arguments.is_object()) refuse_field("chat_template_kwargs", "must be an object");
  if (const std::string effort = string_field(request, "reasoning_effort"); !effort.empty()) {
    arguments.emplace("reasoning_effort", effort);
    arguments.emplace("enable_thinking", effort != "none");
  }
  return arguments.is_null() ? "" : arguments.dump();
}

}  // namespace

std::vector<llm::Message> read_messages(const Json& request) {
  const Json& given = field(request, "messages");
  if (!given.is_array() || given.empty()) refuse_field("messages", "must be a list of at least one message");
  for (const Json& message : given) {
    const Json& role = field(message, "role");
    if (role != "system" && role != "developer" && role != "user" && role != "assistant" && role != "tool")
      refuse_field("messages", "must each have the role 'system', 'developer', 'user', 'assistant' or 'tool'");
  }
  try {
    return llm::parse_messages(given.dump());
  } catch (const ValueError& error) {
    throw Refusal(400, error.what(), "messages");
  }
}

llm::ChatOptions read_chat_options(const Json& request) {
  llm::ChatOptions options{.parallel_tool_calls = flag(request, "parallel_tool_calls", true),
                           .response_schema = read_response_schema(request),
                           .template_arguments = read_template_arguments(request)};
  const Json& tools = field(request, "tools");
  if (!tools.is_null() && !tools.is_array()) refuse_field("tools", "must be a list");
  for (const Json& tool : tools) {
    if (field(tool, "type") != "function" || !field(field(tool, "function"), "name").is_string())
      refuse_field("tools", "must each have the type 'function', and a 'function' with a 'name'");
    options.tools.push_back(tool.dump());
  }
  read_tool_choice(field(request, "tool_choice"), options);
  return options;
}

std::string read_response_schema(const Json& request) {
  const Json& format = field(request, "response_format");
  const Json& type = field(format, "type");
  if (format.is_null() || type == "text") return {};
  if (type == "json_object") return R"({"type":"object"})";
  if (type != "json_schema")
    refuse_field("response_format", "must have the type 'text', 'json_object' or 'json_schema'");
  const Json& schema = field(field(format, "json_schema"), "schema");
  if (schema.is_null()) refuse_field("response_format", "must have a 'json_schema' with a 'schema'");
  return schema.dump();
}

}  // namespace frit::serve
