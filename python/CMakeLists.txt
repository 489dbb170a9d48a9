find_package(Python 3.12 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)
find_package(dlpack CONFIG REQUIRED)

set(package ${PROJECT_BINARY_DIR}/python/frit)
file(GLOB bindings CONFIGURE_DEPENDS bindings/*.cpp)
nanobind_add_module(frit_python NB_SUPPRESS_WARNINGS ${bindings})
set_target_properties(frit_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})
target_link_libraries(frit_python PRIVATE frit::frit dlpack::dlpack)

# A module of its own, so that importing frit does not load libcurl.
if(FRIT_BUILD_HUB)
  nanobind_add_module(frit_python_hub NB_SUPPRESS_WARNINGS bindings/hub/module.cpp)
  set_target_properties(frit_python_hub PROPERTIES OUTPUT_NAME _hub LIBRARY_OUTPUT_DIRECTORY ${package})
  target_link_libraries(frit_python_hub PRIVATE frit::hub)
endif()

if(FRIT_BUILD_LLM)
  nanobind_add_module(frit_python_llm NB_SUPPRESS_WARNINGS bindings/llm/module.cpp)
  set_target_properties(frit_python_llm PROPERTIES OUTPUT_NAME _llm LIBRARY_OUTPUT_DIRECTORY ${package})
  target_link_libraries(frit_python_llm PRIVATE frit::llm)
endif()
if(FRIT_BUILD_SERVE)
  nanobind_add_module(frit_python_serve NB_SUPPRESS_WARNINGS bindings/serve/module.cpp)
  set_target_properties(frit_python_serve PROPERTIES OUTPUT_NAME _serve LIBRARY_OUTPUT_DIRECTORY ${package})
  target_link_libraries(frit_python_serve PRIVATE frit::serve)
endif()
# Nor MPI.
if(FRIT_BUILD_DISTRIBUTED)
  nanobind_add_module(frit_python_distributed NB_SUPPRESS_WARNINGS bindings/distributed/module.cpp)
  set_target_properties(frit_python_distributed PROPERTIES OUTPUT_NAME _distributed LIBRARY_OUTPUT_DIRECTORY ${package})
  target_link_libraries(frit_python_distributed PRIVATE frit::distributed)
endif()
# Nor protobuf.
if(FRIT_BUILD_ONNX)
  file(GLOB onnx_bindings CONFIGURE_DEPENDS bindings/onnx/*.cpp)
  nanobind_add_module(frit_python_onnx NB_SUPPRESS_WARNINGS ${onnx_bindings})
  set_target_properties(frit_python_onnx PROPERTIES OUTPUT_NAME _onnx LIBRARY_OUTPUT_DIRECTORY ${package})
  target_link_libraries(frit_python_onnx PRIVATE frit::onnx)
endif()

file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/frit frit/*.py frit/*.pyi frit/py.typed)
foreach(file IN LISTS files)
  add_custom_command(
    OUTPUT ${package}/${file}
    COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_CURRENT_SOURCE_DIR}/frit/${file} ${package}/${file}
    DEPENDS frit/${file})
  list(APPEND copies ${package}/${file})
endforeach()
add_custom_target(frit_python_files ALL DEPENDS ${copies})
