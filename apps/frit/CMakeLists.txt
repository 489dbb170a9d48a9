add_executable(frit_program main.cpp)
set_target_properties(frit_program PROPERTIES OUTPUT_NAME frit)
target_compile_definitions(frit_program PRIVATE FRIT_VERSION="${PROJECT_VERSION}")
target_link_libraries(frit_program PRIVATE frit::frit frit_command_line)
