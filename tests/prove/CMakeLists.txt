# CUPTI cannot load its catalogue under a sanitizer.
if(NOT TCMM_SANITIZE)
    tcmm_add_test(test_probe_metrics SOURCES test_probe_metrics.c LIBRARIES tcmm_probe_parts)
    target_compile_definitions(test_probe_metrics PRIVATE CUDA_ROOT="${TCMM_CUDA_ROOT}")
endif()

# A folder of their own keeps the mock libraries from the other test programs.
set(folder ${PROJECT_BINARY_DIR}/tests/prove)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${folder})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${folder})
set(CMAKE_C_VISIBILITY_PRESET default)
add_library(prove_mock_driver SHARED mock_driver.c)
add_library(prove_mock_cupti SHARED mock_cupti.c)
add_executable(prove_mock_program mock_program.c)
set_target_properties(prove_mock_driver PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1)
set_target_properties(prove_mock_cupti PROPERTIES OUTPUT_NAME cupti SUFFIX .so.13)
target_link_libraries(prove_mock_driver PUBLIC tcmm_cupti_headers)
target_link_libraries(prove_mock_cupti PUBLIC prove_mock_driver pthread)
target_link_libraries(prove_mock_program PRIVATE prove_mock_cupti dl)

foreach(name kernels namesake)
    add_custom_command(
        OUTPUT ${folder}/${name}.cubin
        COMMAND ${CMAKE_COMMAND} -E make_directory ${folder}
        COMMAND ${TCMM_NVCC} -cubin -arch=sm_90a ${CMAKE_CURRENT_SOURCE_DIR}/${name}.cu
                -o ${folder}/${name}.cubin
        DEPENDS ${name}.cu
        VERBATIM)
endforeach()
add_custom_target(prove_cubins ALL DEPENDS ${folder}/kernels.cubin ${folder}/namesake.cubin)
