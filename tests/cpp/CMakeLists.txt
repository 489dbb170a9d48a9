find_package(GTest CONFIG REQUIRED)
find_package(Threads REQUIRED)

add_executable(
  frit_tests array_test.cpp convolutional_test.cpp fft_test.cpp layers_test.cpp linalg_test.cpp matrix_functions_test.cpp
             module_test.cpp quant_test.cpp solvers_test.cpp sparse_test.cpp special_test.cpp tensor_test.cpp
             training_test.cpp transformer_test.cpp)
target_link_libraries(frit_tests PRIVATE frit::frit GTest::gtest_main Threads::Threads)
if(NOT MSVC)
  target_compile_options(frit_tests PRIVATE -O0)  # The time goes into building them, not running them.
endif()
frit_precompile_headers(frit_tests <gtest/gtest.h> <frit/frit.hpp>)
add_test(NAME frit_tests COMMAND frit_tests)
target_compile_definitions(frit_tests PRIVATE FRIT_SAMPLE_DATA="${PROJECT_SOURCE_DIR}/examples/data/fashion-mnist")

target_sources(frit_tests PRIVATE compile_test.cpp data_test.cpp)
set_source_files_properties(data_test.cpp PROPERTIES COMPILE_DEFINITIONS FRIT_TEST_IMAGES="${CMAKE_CURRENT_SOURCE_DIR}/images")
if(FRIT_BUILD_SERVE)
  target_sources(frit_tests PRIVATE llm_test.cpp)
  target_link_libraries(frit_tests PRIVATE frit::serve)
endif()
if(FRIT_BUILD_DISTRIBUTED)
  target_sources(frit_tests PRIVATE distributed_test.cpp)
  target_link_libraries(frit_tests PRIVATE frit::distributed)
endif()
if(FRIT_BUILD_ONNX AND FRIT_BUILD_LLM)
  target_sources(frit_tests PRIVATE onnx_export_test.cpp onnx_test.cpp)
  target_link_libraries(frit_tests PRIVATE frit::llm frit::onnx)
endif()
find_library(FRIT_VULKAN_LOADER vulkan)
if(FRIT_VULKAN AND FRIT_VULKAN_LOADER AND LINUX)
  # Preloaded under the loader's own name, it is what frit opens.
  add_library(failing_vulkan MODULE failing_vulkan.cpp)
  target_include_directories(failing_vulkan SYSTEM PRIVATE ${FRIT_VULKAN_INCLUDE_DIR})
  target_compile_definitions(failing_vulkan PRIVATE REAL_LOADER="${FRIT_VULKAN_LOADER}")
  target_link_libraries(failing_vulkan PRIVATE ${CMAKE_DL_LIBS})
  target_link_options(failing_vulkan PRIVATE -Wl,-soname,libvulkan.so.1)
  set_target_properties(failing_vulkan PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  include(${PROJECT_SOURCE_DIR}/cmake/instrumented.cmake)
  # The loader, and all that its threads share: tensors' nodes, the memory pool, generators and the plan cache.
  frit_add_instrumented(
    frit_race_tests
    SOURCES data_test.cpp
    PATTERN "autograd/alias|autograd/parameter|autograd/variable|data/[a-z_]*|graph/[a-z]*|core/ref|kernel/memory|ops/runtime/host|plan/evaluate|plan/plan|random/generator"
    FLAGS -Og -g1 -fsanitize=thread)
  target_link_libraries(frit_race_tests PRIVATE GTest::gtest_main)
  if(FRIT_BUILD_SERVE)
    target_sources(frit_race_tests PRIVATE llm_test.cpp)
    frit_instrument_component(frit_race_tests frit_llm "generation/scheduler|tokenizer/tokenizer|tokenizer/pattern|model")
    frit_instrument_component(frit_race_tests frit_serve "admission|api|completions|generation|engine|http|server")
  endif()
  # The engine, which manages memory and lifetimes by hand. The `sanitize` preset instruments all the rest too.
  frit_add_instrumented(
    frit_memory_tests
    SOURCES "$<FILTER:$<TARGET_OBJECTS:frit_tests>,EXCLUDE,/(llm|onnx|distributed)[a-z_]*\\.cpp|cmake_pch>"
    PATTERN "autograd/[a-z_]*|graph/[a-z_]*|kernel/memory|plan/[a-z_]*|nn/module|ops/runtime/host[a-z_]*|ops/recording/record"
    FLAGS -Og -g1 -D_GLIBCXX_ASSERTIONS -fsanitize=address,undefined -fno-sanitize=vptr -fno-sanitize-recover=all)
  target_link_libraries(frit_memory_tests PRIVATE GTest::gtest_main)
  add_subdirectory(../fuzz fuzz)
endif()
