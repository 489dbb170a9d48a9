# Adds a program that is built only when asked for. It holds the whole library, but only the sources whose paths match
# PATTERN are compiled again, with FLAGS; the ordinary build gives the other objects.
function(frit_add_instrumented name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" PATTERN "SOURCES;FLAGS")
  get_target_property(chosen frit SOURCES)
  list(FILTER chosen INCLUDE REGEX "/(${arg_PATTERN})\\.cpp$")
  string(REPLACE "|" "\\.cpp\\.o$|/" objects "/${arg_PATTERN}\\.cpp\\.o$")
  add_executable(${name} EXCLUDE_FROM_ALL ${arg_SOURCES} ${chosen})
  # As link items, the ordinary objects come last. Of an inline function the linker keeps the first copy, and
  # ThreadSanitizer reports false races if that is one in which it cannot see a lock or a reference count.
  target_link_libraries(${name} PRIVATE "$<FILTER:$<TARGET_OBJECTS:frit>,EXCLUDE,${objects}|cmake_pch>")
  add_dependencies(${name} frit)
  set_target_properties(${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  target_compile_features(${name} PRIVATE cxx_std_20)
  target_compile_options(${name} PRIVATE ${arg_FLAGS})
  target_link_options(${name} PRIVATE ${arg_FLAGS})
  target_include_directories(${name} PRIVATE $<TARGET_PROPERTY:frit,INCLUDE_DIRECTORIES>)
  target_link_libraries(${name} PRIVATE frit_dependencies)
  frit_precompile_headers(${name})
endfunction()

# Builds a component into such a program in the same way. PATTERN lists paths within its folder.
function(frit_instrument_component name component pattern)
  get_target_property(folder ${component} SOURCE_DIR)
  string(REPLACE "|" ";" chosen "${pattern}")
  list(TRANSFORM chosen REPLACE "(.+)" "${folder}/\\1.cpp")
  string(REPLACE "|" "\\.cpp\\.o$|/" objects "/${pattern}\\.cpp\\.o$")
  target_sources(${name} PRIVATE ${chosen})
  target_link_libraries(${name} PRIVATE "$<FILTER:$<TARGET_OBJECTS:${component}>,EXCLUDE,${objects}|/core/|cmake_pch>")
  add_dependencies(${name} ${component})
  get_target_property(libraries ${component} LINK_LIBRARIES)
  list(FILTER libraries EXCLUDE REGEX "^frit::(frit|llm)$")
  target_link_libraries(${name} PRIVATE ${libraries})
endfunction()
