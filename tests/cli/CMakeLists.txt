tcmm_add_test(test_cli_check THREADS SOURCES test_check.c LIBRARIES tcmm_cli_shared)
tcmm_add_test(test_cli_reports SOURCES test_reports.c LIBRARIES tcmm_cli_shared)
