add_executable(frit_bench runners/frit_bench.cpp)
target_link_libraries(frit_bench PRIVATE frit::frit)

if(FRIT_BUILD_ONNX)
  add_executable(frit_onnx_bench runners/onnx_bench.cpp)
  target_link_libraries(frit_onnx_bench PRIVATE frit::onnx)
endif()

if(FRIT_BUILD_LLM)
  add_executable(frit_llm_bench runners/llm_bench.cpp)
  target_link_libraries(frit_llm_bench PRIVATE frit::llm)
endif()
