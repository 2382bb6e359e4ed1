# The tool that fits the cost model. It has its own copy of the model, whose figures are variables.
find_package(PkgConfig REQUIRED)
pkg_check_modules(cminpack REQUIRED IMPORTED_TARGET cminpack)

set(borrowed plan/cost.c engines/fma/engine.c engines/gemv/cost.c engines/tiny/engine.c
             engines/wgmma/cost.c engines/wgmma/unpacked/engine.c cli/bench/problem.c
             cli/bench/result.c cli/bench/saved_run.c cli/bench/shapes.c)
list(TRANSFORM borrowed PREPEND ${PROJECT_SOURCE_DIR}/src/)
add_library(fit_borrowed OBJECT ${borrowed})
target_compile_definitions(fit_borrowed PUBLIC TCMM_FITTING)
target_compile_options(fit_borrowed PRIVATE -fno-math-errno)
target_link_libraries(fit_borrowed PUBLIC tcmm_static tcmm_cli_shared)
set_target_properties(fit_borrowed PROPERTIES EXPORT_COMPILE_COMMANDS OFF) # linted at home

add_executable(fit_model fit_model.c plan_samples.c)
set_target_properties(fit_model PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
target_link_libraries(fit_model PRIVATE fit_borrowed PkgConfig::cminpack)

add_executable(time_planning time_planning.c ${PROJECT_SOURCE_DIR}/src/cli/bench/shapes.c
               ${PROJECT_SOURCE_DIR}/src/cli/bench/shape_file.c)
set_target_properties(time_planning PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
target_link_libraries(time_planning PRIVATE tcmm_static tcmm_cli_shared)

foreach(name time_experts time_quantised)
    add_executable(${name} ${name}.c graph_timer.c)
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
    target_link_libraries(${name} PRIVATE tcmm tcmm_loader tcmm_cuda_headers)
endforeach()
