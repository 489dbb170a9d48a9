// Puts a user's statements into a kernel, behind accessors that have the names they chose.
#include "backends/codegen/heavy.hpp"
#include "core/text.hpp"

namespace frit::codegen {

Kernels generate(const kernel::Custom& op, const kernel::AnchorOp& anchor, const kernel::Launch&,
                 const Target& target) {
  const kernel::Custom::Source& source = *op.source;
  const kernel::Custom::Text& own = source.*target.dialect->custom_source;
  if (own.body.empty()) return {};  // Only when compiling ahead for another device.
  Module module(target);
  std::string body = text("  let index = group * ", op.group_size, "u + thread;\n");
  if (op.threads % op.group_size != 0) body += text("  if (index >= ", module.size(op.threads), ") { return; }\n");
  for (std::size_t i = 0; i < op.shapes.size(); ++i) {
    const bool is_input = i < anchor.inputs.size();
    const kernel::Operand& buffer = is_input ? anchor.inputs[i] : anchor.outputs[i - anchor.inputs.size()];
    const std::string& name = is_input ? source.inputs[i] : source.outputs[i - anchor.inputs.size()];
    const std::string size = module.size(numel(op.shapes[i]));
    const std::string_view type = type_name(buffer.dtype);
    // A position out of range reads zero and writes nothing.
    if (is_input) {
      module.add(text("fn ", name, "(i: Index) -> ", type, " {\n  if (i >= ", size, ") { return ", type,
                      "(); }\n  return ", module.loader(buffer, 1), "(", module.offset(buffer.offset), " + i);\n}\n"));
    } else {
      module.add(text("fn set_", name, "(i: Index, value: ", type, ") {\n  if (i < ", size, ") { ",
                      module.storer(buffer, 1), "(i, value); }\n}\n"));
    }
    body += text("  let ", name, "_size = ", size, ";\n");
  }
  for (int i = 0; i < std::ssize(op.scalars); ++i)
    body += text("  let ", source.scalars[i], " = ", module.param(op.first_scalar + i, op.scalars[i]), ";\n");
  module.add_header(own.header + "\n");
  Kernel kernel = module.finish(text(body, target.dialect->custom_prologue, "{\n", own.body, "\n}\n"), op.group_size,
                                ceil_div(op.threads, op.group_size));
  kernel.is_users = true;
  return {.list = {std::move(kernel)}};
}

}  // namespace frit::codegen
