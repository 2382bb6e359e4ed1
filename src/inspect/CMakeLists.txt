# The readers of machine code, and the tables of instructions and GPUs. Not part of libtcmm.

find_package(PkgConfig REQUIRED)
pkg_check_modules(unpackers REQUIRED IMPORTED_TARGET GLOBAL libzstd liblz4)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(tcmm_inspect STATIC ${sources})
set_target_properties(tcmm_inspect PROPERTIES ARCHIVE_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
# Only the demangler, which is plain C, is taken from libsupc++.
target_link_libraries(tcmm_inspect PUBLIC PkgConfig::unpackers supc++)
target_link_options(tcmm_inspect INTERFACE LINKER:--exclude-libs,libsupc++.a)
