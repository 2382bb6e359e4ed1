add_library(tcmm_test_runtime STATIC runtime.c)
target_link_libraries(tcmm_test_runtime PUBLIC tcmm_test_support tcmm_cuda_headers tcmm_loader)

# A gpu_alone_* program fills the GPU or measures its memory, so it must have the GPU to itself.
foreach(name graphs streams chain constant_b pointers alone_memory alone_load)
    tcmm_add_test(gpu_${name} SOURCES ${name}.c LIBRARIES tcmm_test_runtime tcmm)
endforeach()
