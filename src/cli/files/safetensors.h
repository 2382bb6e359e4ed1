/* The header of the .safetensors format: a 64-bit length, then JSON. */
#ifndef TCMM_CLI_FILES_SAFETENSORS_H
#define TCMM_CLI_FILES_SAFETENSORS_H

#include <stdio.h>

#include "cli/files/array.h"
#include "cli/files/source.h"

/* The second limit bounds the memory that parsing takes. A tensor is about ten values. */
enum { SAFETENSORS_MAX_HEADER_BYTES = 32 << 20, SAFETENSORS_MAX_VALUES = 1000000 };

/* `header_bytes` is the file's first 8 bytes, already read. A NULL `name` asks for the only tensor.
 * Leaves `input` at the tensor's elements. */
int safetensors_read_header(source *input, uint64_t header_bytes, const char *name,
                            array_layout *layout);

/* How many tensors the file at `path` holds; 0, silently, if it is anything else. */
size_t safetensors_count(const char *path);

/* For one little-endian tensor in C order. */
void safetensors_write_header(FILE *stream, const char *name, const array_layout *layout);

#endif
