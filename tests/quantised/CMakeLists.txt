# One suite, for the CPU back end and for the GPU.
set(sources main.c known.c random.c reproducible.c steps.c ../experts/scene.c)
set(libraries tcmm_gpu_harness tcmm_test_support)

tcmm_add_test(test_quantised SOURCES ${sources} faults.c LIBRARIES ${libraries} tcmm_static)
tcmm_add_test(gpu_quantised SOURCES ${sources} dealing.c edges.c graph.c
              LIBRARIES ${libraries} tcmm_test_runtime tcmm)
target_compile_definitions(gpu_quantised PRIVATE ON_GPU)
