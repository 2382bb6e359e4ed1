# Opens NVIDIA's libraries at run time, for the command, the probe and the tests.
add_library(tcmm_loader STATIC loader.c)
set_target_properties(tcmm_loader PROPERTIES ARCHIVE_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(tcmm_loader PUBLIC dl)
