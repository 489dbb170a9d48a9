find_package(Python 3.12 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)
find_package(dlpack CONFIG REQUIRED)
set(frit_python ${Python_EXECUTABLE} PARENT_SCOPE)

set(package ${PROJECT_BINARY_DIR}/python/frit)
function(frit_add_python_module name folder)
  file(GLOB bindings CONFIGURE_DEPENDS ${folder}/*.cpp)
  if(name STREQUAL "torch")
    set(options NOMINSIZE) # It is on the path of every call.
  endif()
  nanobind_add_module(frit_python_${name} NB_SUPPRESS_WARNINGS ${bindings} ${options})
  set_target_properties(frit_python_${name} PROPERTIES OUTPUT_NAME _${name} LIBRARY_OUTPUT_DIRECTORY ${package})
  target_link_libraries(frit_python_${name} PRIVATE ${ARGN})
  set_property(GLOBAL APPEND PROPERTY frit_python_modules frit_python_${name})
endfunction()

frit_add_python_module(core bindings frit::frit dlpack::dlpack)
frit_precompile_headers(frit_python_core <nanobind/nanobind.h>)
set_source_files_properties(bindings/module.cpp PROPERTIES COMPILE_DEFINITIONS FRIT_VERSION="${PROJECT_VERSION}")
frit_add_python_module(torch bindings/torch frit::frit dlpack::dlpack)
frit_precompile_headers(frit_python_torch <nanobind/nanobind.h>)
# Modules of their own, so that importing frit loads neither MPI, libcurl nor protobuf.
foreach(component IN LISTS frit_components)
  frit_add_python_module(${component} bindings/${component} frit::${component})
endforeach()
if(FRIT_BUILD_TESTS)
  nanobind_add_module(frit_internals NB_SUPPRESS_WARNINGS ${PROJECT_SOURCE_DIR}/tests/cpp/internals.cpp)
  target_include_directories(frit_internals PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(frit_internals PRIVATE frit::frit)
  set_target_properties(frit_internals PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/python)
endif()

file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/frit frit/*.py frit/*.pyi frit/py.typed)
foreach(file IN LISTS files)
  add_custom_command(
    OUTPUT ${package}/${file}
    COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_CURRENT_SOURCE_DIR}/frit/${file} ${package}/${file}
    DEPENDS frit/${file})
  list(APPEND copies ${package}/${file})
endforeach()
# As in the wheel's metadata, where torch.compile finds its back ends.
file(CONFIGURE OUTPUT ${package}-${PROJECT_VERSION}.dist-info/METADATA CONTENT
     "Metadata-Version: 2.1\nName: frit\nVersion: ${PROJECT_VERSION}\n")
file(CONFIGURE OUTPUT ${package}-${PROJECT_VERSION}.dist-info/entry_points.txt CONTENT
     "[torch_dynamo_backends]\nfrit = frit._pytorch.compiler:compile_graph\n")
add_custom_target(frit_python_files ALL DEPENDS ${copies})
