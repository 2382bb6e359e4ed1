tcmm_add_test(test_api SOURCES api.c LIBRARIES tcmm)
