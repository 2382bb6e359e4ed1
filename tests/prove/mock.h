/* A pretend GPU behind mocks of libcuda and CUPTI. They abort if the probe breaks one of the rules
 * that would harm a real program. MOCK_FAIL="FUNCTION CODE" makes a CUPTI function fail. */
#ifndef TCMM_TESTS_PROVE_MOCK_H
#define TCMM_TESTS_PROVE_MOCK_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

extern atomic_bool mock_capturing;

void mock_require(bool condition, const char *rule);

typedef enum { MOCK_LAUNCH, MOCK_LAUNCH_EX, MOCK_GRAPH_NODE } mock_route;

typedef struct {
    const char *name;
    mock_route route;
    long function, grid, ns, overlap_ns, f16_ops, wgmma_warps;
    const void *lazy_cubin; /* loaded inside the launch call */
    size_t lazy_bytes;
} mock_kernel;

void mock_load(const void *cubin, size_t bytes);
void mock_launch(const mock_kernel *kernel);
void mock_copy(void);
void mock_capture(bool begin);

#endif
