set(suite ${PROJECT_SOURCE_DIR}/bench/shapes.tsv)
set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/suite.c PROPERTIES
    COMPILE_DEFINITIONS TCMM_SUITE_PATH="${suite}" OBJECT_DEPENDS ${suite})
