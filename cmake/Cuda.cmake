# Finds nvcc and the toolkit's headers. Nothing links to the toolkit.

find_program(TCMM_NVCC nvcc HINTS ${PROJECT_SOURCE_DIR}/.cache/cuda/bin PATHS /usr/local/cuda/bin
             DOC "The CUDA compiler, 13.0 or later")
if(NOT TCMM_NVCC)
    message(FATAL_ERROR "nvcc was not found. Run scripts/setup, or set TCMM_NVCC.")
endif()
execute_process(COMMAND ${TCMM_NVCC} --version OUTPUT_VARIABLE nvcc_banner)
if(NOT nvcc_banner MATCHES ", V([0-9.]+)" OR CMAKE_MATCH_1 VERSION_LESS 13.0)
    message(FATAL_ERROR "${TCMM_NVCC} is older than 13.0. Run scripts/setup, or set TCMM_NVCC.")
endif()

file(REAL_PATH ${TCMM_NVCC} nvcc_path)
get_filename_component(TCMM_CUDA_ROOT ${nvcc_path}/../.. ABSOLUTE)
find_path(TCMM_CUDA_INCLUDE_DIR cuda.h HINTS ${TCMM_CUDA_ROOT}/include REQUIRED)

# cuda.h, cublas_v2.h, cupti.h and the like.
add_library(tcmm_cuda_headers INTERFACE)
target_include_directories(tcmm_cuda_headers SYSTEM INTERFACE ${TCMM_CUDA_INCLUDE_DIR})
if(EXISTS ${TCMM_CUDA_ROOT}/extras/CUPTI/include)
    target_include_directories(tcmm_cuda_headers SYSTEM INTERFACE
                               ${TCMM_CUDA_ROOT}/extras/CUPTI/include)
endif()
