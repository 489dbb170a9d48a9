find_package(GTest CONFIG REQUIRED)
find_package(Threads REQUIRED)

add_executable(frit_tests array_test.cpp layers_test.cpp tensor_test.cpp module_test.cpp transformer_test.cpp)
target_link_libraries(frit_tests PRIVATE frit::frit GTest::gtest_main Threads::Threads)
if(NOT MSVC)
  target_compile_options(frit_tests PRIVATE -O0)  # The time goes into building them, not running them.
endif()
add_test(NAME frit_tests COMMAND frit_tests)
target_compile_definitions(frit_tests PRIVATE FRIT_SAMPLE_DATA="${PROJECT_SOURCE_DIR}/examples/data/fashion-mnist")
