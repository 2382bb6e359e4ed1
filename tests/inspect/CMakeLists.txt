tcmm_add_test(test_scan SOURCES test_scan.c LIBRARIES tcmm_inspect tcmm_static)
