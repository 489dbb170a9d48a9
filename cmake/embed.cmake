# Writes the C++ file OUTPUT, which holds the text of each file in the list INPUTS under its file name.
set(entries "")
foreach(input IN LISTS INPUTS)
  get_filename_component(name "${input}" NAME)
  file(READ "${input}" contents)
  string(APPEND entries "  if (name == \"${name}\") return R\"embedded(${contents})embedded\";\n")
endforeach()
file(WRITE "${OUTPUT}" "#include <string_view>\nnamespace frit::codegen {\nstd::string_view embedded_source(std::string_view name) {\n${entries}  return {};\n}\n}\n")
