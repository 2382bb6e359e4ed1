/* Decompression within a scan's limits. Free each result with unpack_free, even after a failure. */
#ifndef TCMM_INSPECT_UNPACK_H
#define TCMM_INSPECT_UNPACK_H

#include "inspect/scanner.h"

typedef enum { UNPACK_LZ4, UNPACK_ZSTD } unpack_method;

/* Unpacks all of `packed`, which must give exactly `size` bytes. */
bool unpack(scanner *scan, unpack_method method, span packed, uint64_t size, span *unpacked);

/* Whether `bytes` start with a zstd frame of at least `size` bytes, which go to `start`. */
bool unpack_peek(scanner *scan, span bytes, void *start, size_t size);

/* Unpacks the zstd frame that starts `bytes`, and sets `*packed_size` to its length. */
bool unpack_frame(scanner *scan, span bytes, size_t *packed_size, span *unpacked);

void unpack_free(span unpacked);

#endif
