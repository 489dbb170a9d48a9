find_package(protobuf CONFIG REQUIRED)

set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
add_custom_command(
  OUTPUT ${generated}/onnx.pb.cc ${generated}/onnx.pb.h
  COMMAND ${CMAKE_COMMAND} -E make_directory ${generated}
  COMMAND protobuf::protoc --cpp_out=${generated} --proto_path=${CMAKE_CURRENT_SOURCE_DIR} onnx.proto
  DEPENDS onnx.proto
  VERBATIM)

file(GLOB_RECURSE onnx_sources CONFIGURE_DEPENDS *.cpp)
# frit exports none of its internals, so the few that are needed here are built in.
add_library(frit_onnx SHARED ${onnx_sources} ${generated}/onnx.pb.cc ../core/mapped_file.cpp ../core/os.cpp
                             ../core/os_files.cpp ../core/text.cpp)
add_library(frit::onnx ALIAS frit_onnx)
target_sources(frit_onnx PRIVATE ../io/file.cpp)
target_compile_definitions(frit_onnx PRIVATE FRIT_BUILDING_ONNX FRIT_VERSION="${PROJECT_VERSION}")
target_include_directories(frit_onnx PRIVATE ..)
target_include_directories(frit_onnx SYSTEM PRIVATE ${generated} ${FRIT_BOOST_INCLUDE_DIR})
target_link_libraries(frit_onnx PUBLIC frit::frit PRIVATE protobuf::libprotobuf-lite Threads::Threads ${CMAKE_DL_LIBS})
if(NOT MSVC)
  # This code only records operations, so optimising it further buys nothing but build time.
  target_compile_options(frit_onnx PRIVATE $<$<CONFIG:Release>:-O1>)
endif()
