# Installs the library with a pkg-config file and a CMake package. Other parts install themselves.

include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/tcmm)

install(TARGETS tcmm tcmm_static EXPORT tcmm)
install(FILES include/tcmm.h TYPE INCLUDE)
install(EXPORT tcmm NAMESPACE tcmm:: FILE tcmm-config.cmake DESTINATION ${package_dir})
write_basic_package_version_file(tcmm-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/tcmm-config-version.cmake DESTINATION ${package_dir})

# The file finds the headers from its own place, so the prefix may be chosen at install time.
file(RELATIVE_PATH include_from_lib ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/tcmm.pc.in tcmm.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/tcmm.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
