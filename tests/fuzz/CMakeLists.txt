# libFuzzer needs Clang, so this folder is built by the one on the path, with the main compiler's standard library.
foreach(rule CMAKE_CXX_COMPILE_OBJECT CMAKE_CXX_LINK_EXECUTABLE)
  string(REPLACE "<CMAKE_CXX_COMPILER>" "clang --driver-mode=g++" ${rule} "${${rule}}")
endforeach()
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-sysroot OUTPUT_VARIABLE sysroot OUTPUT_STRIP_TRAILING_WHITESPACE)
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-libgcc-file-name OUTPUT_VARIABLE libgcc)
cmake_path(GET libgcc PARENT_PATH gcc)

frit_add_instrumented(
  frit_fuzz
  SOURCES readers.cpp
  PATTERN "io/file|io/idx|io/image|io/inspect|io/nested|io/npy|io/pickle|io/pytorch_file|io/pytorch_objects|io/rrec|io/safetensors|io/zip|sparse/matrix_market_reader"
  FLAGS --no-default-config --sysroot=${sysroot} --gcc-install-dir=${gcc} -O1 -gline-tables-only -D_GLIBCXX_ASSERTIONS -w
        -fsanitize=fuzzer,address,undefined -fno-sanitize=vptr -fno-sanitize-recover=all)
list(TRANSFORM CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES PREPEND -L OUTPUT_VARIABLE library_folders)
target_link_options(frit_fuzz PRIVATE --ld-path=${CMAKE_LINKER} ${library_folders})

if(FRIT_BUILD_LLM)
  set(grammar automaton characters derivatives expressions numbers regex schema schema_containers schema_document schema_scalars)
  list(JOIN grammar "|grammar/" grammar)
  set(jinja filters functions literals operators parser printing strings values)
  list(JOIN jinja "|templates/jinja_" jinja)
  set(jinja "templates/jinja|templates/jinja_${jinja}")
  frit_instrument_component(frit_fuzz frit_llm
                            "gguf/file|gguf/model_config|gguf/tensors|gguf/tokenizer|gguf/weights|grammar/${grammar}|${jinja}")
  target_sources(frit_fuzz PRIVATE chat_template.cpp gguf.cpp schema.cpp)
  target_compile_definitions(frit_fuzz PRIVATE FRIT_HAS_LLM)
endif()

if(FRIT_BUILD_ONNX)
  get_target_property(importer frit_onnx SOURCES)
  list(FILTER importer INCLUDE REGEX "/onnx/(importer|operators)/[a-z_]*\\.cpp$")
  target_sources(frit_fuzz PRIVATE onnx.cpp ${importer} "$<FILTER:$<TARGET_OBJECTS:frit_onnx>,INCLUDE,onnx\\.pb\\.cc>")
  target_compile_definitions(frit_fuzz PRIVATE FRIT_HAS_ONNX)
  target_include_directories(frit_fuzz PRIVATE $<TARGET_PROPERTY:frit_onnx,INCLUDE_DIRECTORIES>)
  find_package(protobuf CONFIG REQUIRED)
  target_link_libraries(frit_fuzz PRIVATE protobuf::libprotobuf-lite)
  add_dependencies(frit_fuzz frit_onnx)
endif()
