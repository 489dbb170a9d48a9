# The copy that is installed never uses MPI, so that it starts on any machine.
foreach(program IN ITEMS train_cnn frit_demo)
  add_executable(${program} train_cnn.cpp)
  target_compile_definitions(${program} PRIVATE FRIT_SAMPLE_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data/fashion-mnist")
  target_link_libraries(${program} PRIVATE frit::frit frit_command_line)
endforeach()
set_target_properties(frit_demo PROPERTIES OUTPUT_NAME train_cnn RUNTIME_OUTPUT_DIRECTORY alone EXPORT_COMPILE_COMMANDS OFF)

if(FRIT_BUILD_DISTRIBUTED)
  target_compile_definitions(train_cnn PRIVATE FRIT_HAS_DISTRIBUTED)
  target_link_libraries(train_cnn PRIVATE frit::distributed)
endif()

if(FRIT_BUILD_DISTRIBUTED AND FRIT_BUILD_LLM)
  add_executable(train_gpt train_gpt.cpp)
  target_compile_definitions(train_gpt PRIVATE FRIT_HAS_DISTRIBUTED FRIT_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  target_link_libraries(train_gpt PRIVATE frit::distributed frit::llm frit_command_line)
endif()

if(FRIT_BUILD_HUB)
  add_executable(finetune_resnet finetune_resnet.cpp)
  target_link_libraries(finetune_resnet PRIVATE frit::hub frit_command_line)
endif()

add_executable(custom_kernel custom_kernel.cpp)
target_link_libraries(custom_kernel PRIVATE frit::frit frit_command_line)

add_executable(classify_nodes classify_nodes.cpp)
target_link_libraries(classify_nodes PRIVATE frit::frit frit_command_line)

find_package(Threads REQUIRED)
add_executable(control_loop control_loop.cpp)
target_link_libraries(control_loop PRIVATE frit::frit Threads::Threads CLI11::CLI11)  # It is timed, so not at -O0.

add_executable(quickstart quickstart/main.cpp)
target_link_libraries(quickstart PRIVATE frit::frit)

add_executable(poisson poisson.cpp)
target_link_libraries(poisson PRIVATE frit::frit frit_command_line)
