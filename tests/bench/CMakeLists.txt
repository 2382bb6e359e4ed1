# A toy GPU and its cuBLAS, for preloading. Each answers to the name of the library it replaces.
function(add_toy name source soname)
    add_library(${name} MODULE ${source})
    target_link_libraries(${name} PRIVATE tcmm tcmm_cuda_headers dl)
    target_link_options(${name} PRIVATE LINKER:-soname,${soname})
endfunction()

add_toy(toy_gpu toy_gpu.c libcuda.so.1)
add_toy(toy_cublas toy_cublas.c libcublas.so.13)
add_toy(toy_cublas_lt toy_cublas.c libcublasLt.so.13)
