foreach(name test_tile_order test_plans test_gpu_models test_arrange test_blas_plans
             test_block_scale_plans)
    tcmm_add_test(${name} SOURCES ${name}.c LIBRARIES tcmm_test_support tcmm_static)
endforeach()
