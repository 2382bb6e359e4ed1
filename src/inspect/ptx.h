/* Splits PTX text into words: names, directives, whole mnemonics, and single marks like '{'. */
#ifndef TCMM_INSPECT_PTX_H
#define TCMM_INSPECT_PTX_H

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    const char *at, *end;
} ptx_reader;

typedef struct {
    const char *text;
    size_t length;
} ptx_word;

ptx_reader ptx_open(const char *text, size_t length);
/* Skips space, comments and strings; false at the end. */
bool ptx_next(ptx_reader *reader, ptx_word *word);
bool ptx_is(ptx_word word, const char *text);

#endif
