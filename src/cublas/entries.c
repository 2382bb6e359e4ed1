/* The exported products of the classic interface, each with 32-bit and with 64-bit sizes. */
#include "cublas/blas.h"

#define NAME(name) name
#define SIZE int
#include "cublas/entries.inc"
#undef NAME
#undef SIZE

#define NAME(name) name##_64
#define SIZE int64_t
#include "cublas/entries.inc"
