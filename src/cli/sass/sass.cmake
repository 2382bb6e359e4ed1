# `explain` uses it too.
target_link_libraries(tcmm_command PRIVATE tcmm_inspect)
