# Sets cuda_headers_found. Only the headers of CUDA and cuDNN are needed: their libraries are opened at run time.
find_path(FRIT_CUDA_INCLUDE_DIR cublasLt.h HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda /opt/cuda /usr
          PATH_SUFFIXES include NO_CMAKE_FIND_ROOT_PATH)
find_path(FRIT_CUDNN_INCLUDE_DIR cudnn_graph.h HINTS ENV CUDNN_PATH ${FRIT_CUDA_INCLUDE_DIR} PATHS /usr
          PATH_SUFFIXES include include/${CMAKE_SYSTEM_PROCESSOR}-linux-gnu NO_CMAKE_FIND_ROOT_PATH)

set(cuda_headers_found OFF)
if(EXISTS "${FRIT_CUDA_INCLUDE_DIR}/nvrtc.h" AND EXISTS "${FRIT_CUDA_INCLUDE_DIR}/cuda.h" AND FRIT_CUDNN_INCLUDE_DIR)
  file(STRINGS "${FRIT_CUDA_INCLUDE_DIR}/cuda.h" cuda_version REGEX "^#define CUDA_VERSION ")
  string(REGEX MATCH "[0-9]+" cuda_version "${cuda_version}")
  # Kernel parameters above 4 KiB came with CUDA 12.1, and this attribute with cuDNN 9.2.
  file(STRINGS "${FRIT_CUDNN_INCLUDE_DIR}/cudnn_graph.h" newest_attribute REGEX "CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE")
  if(cuda_version GREATER_EQUAL 12010 AND newest_attribute)
    set(cuda_headers_found ON)
  endif()
endif()
