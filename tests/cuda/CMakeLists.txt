add_library(tcmm_test_child STATIC child.c)
target_link_libraries(tcmm_test_child PUBLIC tcmm_test_support tcmm_fake_driver)
set(libraries tcmm_test_child tcmm_static)

tcmm_add_test(test_cuda_devices SOURCES devices.c LIBRARIES ${libraries})
tcmm_add_test(test_cuda_calls SOURCES calls.c LIBRARIES ${libraries})
tcmm_add_test(test_cuda_random SOURCES random.c LIBRARIES ${libraries})
tcmm_add_test(test_cuda_threads THREADS SOURCES threads.c LIBRARIES ${libraries})
tcmm_add_test(test_cuda_plan_cache SOURCES plan_cache.c LIBRARIES tcmm_static)

tcmm_add_test(test_cuda_faults SOURCES faults.c heap.c LIBRARIES ${libraries})
target_link_options(test_cuda_faults PRIVATE
    LINKER:--wrap=malloc,--wrap=calloc,--wrap=aligned_alloc,--wrap=posix_memalign,--wrap=free)
