# Set first, or the flag would appear only when CMake runs again, and everything would be rebuilt.
set(THREADS_PREFER_PTHREAD_FLAG ON)
find_package(dlpack CONFIG REQUIRED)
find_package(dnnl 3.11 CONFIG REQUIRED)
find_package(hwy 1.3 CONFIG REQUIRED)
find_package(JPEG REQUIRED)
find_package(miniz CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(OpenMP REQUIRED)
find_package(PNG REQUIRED)
find_package(Threads REQUIRED)
find_package(WebP CONFIG REQUIRED)
find_package(ZLIB REQUIRED)
find_path(FRIT_BOOST_INCLUDE_DIR boost/random/sobol.hpp REQUIRED)
include(${PROJECT_SOURCE_DIR}/cmake/find_cuda_headers.cmake)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
foreach(component IN LISTS frit_known_components)
  file(GLOB_RECURSE component_sources ${component}/*.cpp)
  list(REMOVE_ITEM sources ${component_sources})
endforeach()
if(FRIT_CUDA AND cuda_headers_found)
  list(FILTER sources EXCLUDE REGEX "/cuda_absent\\.cpp$")
  # Searched last, since they may be the system's own folders, whose C library must not hide the compiler's.
  set(cuda_headers $<IF:$<CXX_COMPILER_ID:MSVC>,/I,-idirafter>)
  file(GLOB cuda_sources backends/cuda/*.cpp)
  set_source_files_properties(${cuda_sources} PROPERTIES COMPILE_OPTIONS
                              "${cuda_headers}${FRIT_CUDA_INCLUDE_DIR};${cuda_headers}${FRIT_CUDNN_INCLUDE_DIR}")
else()
  list(FILTER sources EXCLUDE REGEX "/backends/cuda/[^/]*$")
endif()
if(FRIT_VULKAN)
  list(FILTER sources EXCLUDE REGEX "/vulkan_absent\\.cpp$")
else()
  list(FILTER sources EXCLUDE REGEX "/backends/vulkan/[^/]*$")
endif()
if(FRIT_WEBGPU)
  list(FILTER sources EXCLUDE REGEX "/webgpu_absent\\.cpp$")
else()
  list(FILTER sources EXCLUDE REGEX "/backends/webgpu/[^/]*$")
endif()
file(GLOB_RECURSE kernels CONFIGURE_DEPENDS *.wgsl *.glsl *.cu)
set(embedded ${CMAKE_CURRENT_BINARY_DIR}/embedded_sources.cpp)
add_custom_command(
  OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} "-DINPUTS=${kernels}" -DOUTPUT=${embedded} -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
  DEPENDS ${kernels} ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
  VERBATIM)

add_library(frit SHARED ${sources} ${embedded})
add_library(frit::frit ALIAS frit)
target_compile_features(frit PUBLIC cxx_std_20)
target_compile_definitions(frit PRIVATE FRIT_BUILDING)
target_include_directories(frit PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> PRIVATE .)
target_include_directories(frit SYSTEM PRIVATE ${FRIT_BOOST_INCLUDE_DIR})
if(FRIT_VULKAN)
  # Only the headers: the loader is opened at run time.
  find_path(FRIT_VULKAN_INCLUDE_DIR vulkan/vulkan_core.h REQUIRED)
  find_path(FRIT_VMA_INCLUDE_DIR vk_mem_alloc.h PATH_SUFFIXES vma REQUIRED)
  find_package(glslang CONFIG REQUIRED)
  target_include_directories(frit SYSTEM PRIVATE ${FRIT_VULKAN_INCLUDE_DIR} ${FRIT_VMA_INCLUDE_DIR})
  target_link_libraries(frit PRIVATE glslang::glslang glslang::glslang-default-resource-limits)
endif()
if(FRIT_WEBGPU)
  find_library(FRIT_WGPU_LIBRARY wgpu_native REQUIRED)
  find_path(FRIT_WGPU_INCLUDE_DIR wgpu.h PATH_SUFFIXES webgpu REQUIRED)
  target_include_directories(frit SYSTEM PRIVATE ${FRIT_WGPU_INCLUDE_DIR})
  target_link_libraries(frit PRIVATE ${FRIT_WGPU_LIBRARY})
endif()
target_link_libraries(frit PRIVATE $<LINK_ONLY:JPEG::JPEG> $<LINK_ONLY:PNG::PNG> $<LINK_ONLY:WebP::webpdemux> miniz::miniz)
set_source_files_properties(io/jpeg.cpp io/png.cpp PROPERTIES INCLUDE_DIRECTORIES "${JPEG_INCLUDE_DIRS};${PNG_INCLUDE_DIRS}")
set_source_files_properties(io/webp.cpp PROPERTIES INCLUDE_DIRECTORIES "${WebP_INCLUDE_DIRS}")
target_link_libraries(frit PRIVATE dlpack::dlpack DNNL::dnnl hwy::hwy hwy::hwy_contrib nlohmann_json::nlohmann_json
                                   OpenMP::OpenMP_CXX Threads::Threads ZLIB::ZLIB ${CMAKE_DL_LIBS})
# OpenBLAS is opened at run time: by its name, or else where the build found it.
find_library(FRIT_OPENBLAS_LIBRARY openblas REQUIRED)
find_path(FRIT_OPENBLAS_INCLUDE_DIR openblas_config.h PATH_SUFFIXES openblas REQUIRED)
set_source_files_properties(backends/cpu/numerics/dense.cpp backends/cpu/numerics/lapack.cpp PROPERTIES
                            INCLUDE_DIRECTORIES ${FRIT_OPENBLAS_INCLUDE_DIR}
                            COMPILE_DEFINITIONS FRIT_OPENBLAS_FILE="${FRIT_OPENBLAS_LIBRARY}")
if(NOT MSVC)
  # Neither flag changes a result; they let loops with comparisons and square roots vectorise.
  target_compile_options(frit PRIVATE -fno-math-errno -fno-trapping-math)
  # These write formulas or call operations, and have no loops over numbers, so they are optimised for size.
  file(GLOB callers CONFIGURE_DEPENDS special/*.cpp ops/shortcuts/*.cpp linalg/*.cpp linalg/decompositions/*.cpp
       random/continuous.cpp random/discrete.cpp random/sampler.cpp train/*.cpp nn/summary.cpp nn/init.cpp
       sparse/solvers/gradient.cpp sparse/solvers/operator.cpp sparse/solvers/singular_values.cpp
       sparse/solvers/eigenvalues.cpp optim/lr_scheduler.cpp quant/file.cpp quant/levels.cpp quant/matrix.cpp
       io/pieces.cpp io/shards.cpp io/nested.cpp data/dataset.cpp data/image_folder.cpp data/loader.cpp data/pad_sequence.cpp data/samplers.cpp data/schedule.cpp
       quant/layers.cpp backends/codegen/matmul/problem.cpp backends/codegen/matmul/quantized_matmul.cpp
       backends/codegen/nn/paged_attention.cpp backends/codegen/nn/sampling.cpp ops/nn/sampling.cpp
       backends/codegen/matmul/single_row.cpp backends/codegen/fused/prologue.cpp backends/codegen/nn/matrix_attention.cpp
       backends/codegen/numerics/dense.cpp backends/vulkan/survey.cpp io/pytorch_objects.cpp
       models/resnet.cpp polynomial/polynomial.cpp ops/array/complex_math.cpp ops/array/distance.cpp ops/nn/grid_sample.cpp
       ops/runtime/profile.cpp optim/state.cpp)
  list(FILTER callers EXCLUDE REGEX "/special/(gauss|hypergeometric|kummer|legendre)\\.cpp$")
  set_source_files_properties(${callers} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-Os> SKIP_PRECOMPILE_HEADERS ON)
endif()

foreach(component IN LISTS frit_components)
  add_subdirectory(${component})
endforeach()

foreach(library IN LISTS frit_libraries)
  frit_precompile_headers(${library} <frit/tensor.hpp>)
endforeach()
target_precompile_headers(frit PRIVATE core/text.hpp kernel/backend.hpp)
if(TARGET frit_llm)
  target_precompile_headers(frit_llm PRIVATE core/text.hpp kernel/backend.hpp <frit/models/model.hpp> <frit/ops.hpp>
                            <nlohmann/json.hpp>)
endif()

if(LINUX)
  foreach(library IN LISTS frit_libraries)
    target_link_options(${library} PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
    target_link_options(${library} PRIVATE LINKER:-Bsymbolic-functions) # It calls its own functions directly.
    set_property(TARGET ${library} APPEND PROPERTY LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  endforeach()
endif()

# For test programs that hold the library's objects themselves.
add_library(frit_dependencies INTERFACE)
get_target_property(dependencies frit LINK_LIBRARIES)
target_link_libraries(frit_dependencies INTERFACE ${dependencies})

find_package(Eigen3 CONFIG REQUIRED)
get_target_property(eigen_headers Eigen3::Eigen INTERFACE_INCLUDE_DIRECTORIES)
file(GLOB direct_solvers CONFIGURE_DEPENDS sparse/direct/*.cpp)
set_source_files_properties(${direct_solvers} PROPERTIES COMPILE_OPTIONS
                            "$<IF:$<CXX_COMPILER_ID:MSVC>,/external:I,-isystem>${eigen_headers}")
