# The command looks for the probe in the lib folder beside its own.
add_dependencies(tcmm_command tcmm_probe)
