# The library that `tcmm prove` has the CUDA driver load into a program.

# cupti_profiler_host.h of CUDA 13.0 includes C++'s <string>, and uses nothing from it.
file(CONFIGURE OUTPUT include/string CONTENT "")
add_library(tcmm_cupti_headers INTERFACE)
target_include_directories(tcmm_cupti_headers SYSTEM INTERFACE ${CMAKE_CURRENT_BINARY_DIR}/include)
target_link_libraries(tcmm_cupti_headers INTERFACE tcmm_cuda_headers)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(tcmm_probe MODULE ${sources})
target_link_libraries(tcmm_probe PRIVATE tcmm_cupti_headers tcmm_inspect m dl pthread)
target_link_options(tcmm_probe PRIVATE LINKER:-z,defs LINKER:-z,nodelete)
install(TARGETS tcmm_probe LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
