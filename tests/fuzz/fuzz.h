/* What a libFuzzer target defines, and may use. */
#ifndef TCMM_TESTS_FUZZ_H
#define TCMM_TESTS_FUZZ_H

#include <stddef.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A path that gives these bytes, until the next call. A pipe holds only the first 64 KiB. */
const char *fuzz_file(const uint8_t *data, size_t size);
const char *fuzz_pipe(const uint8_t *data, size_t size);

#endif
