/* Compiling one C loop for several instruction sets. */
#ifndef TCMM_CORE_VECTORISE_H
#define TCMM_CORE_VECTORISE_H

#include <stdbool.h>

/* For a loop's body, which must be inlined to take on its caller's instruction set and constants.
 */
#define TCMM_INLINE static inline __attribute__((always_inline))

/* A function marked TCMM_WIDE runs only where tcmm_has_wide_vectors(). */
#ifdef __x86_64__
#define TCMM_WIDE __attribute__((target("avx2,fma")))
#else
#define TCMM_WIDE
#endif

static inline bool tcmm_has_wide_vectors(void) {
#if defined(__x86_64__) && !defined(TCMM_TEST_NARROW_VECTORS)
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
#else
    return false;
#endif
}

#endif
