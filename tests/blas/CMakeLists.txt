# One suite, for the CPU back end and for the GPU.
set(sources main.c known.c random.c)
set(libraries tcmm_gpu_harness tcmm_test_support)

tcmm_add_test(test_blas SOURCES ${sources} faults.c LIBRARIES ${libraries} tcmm_static)
tcmm_add_test(gpu_blas SOURCES ${sources} edges.c graph.c runs.c tiny.c
              LIBRARIES ${libraries} tcmm_test_runtime tcmm)
target_compile_definitions(gpu_blas PRIVATE ON_GPU)

# What test_reference_blas.py preloads into the reference BLAS's testers.
add_library(tcmm_fortran_blas SHARED fortran_blas.c)
target_link_libraries(tcmm_fortran_blas PRIVATE tcmm)
