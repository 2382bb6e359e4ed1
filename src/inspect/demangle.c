/* A short mangled name can stand for an exponentially long one, so the work is capped. */
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

#include "inspect/inspect.h"

/* The C function behind __cxa_demangle, from GCC's libsupc++. It hands over its text in pieces
 * and allocates nothing, so it is safe to jump out of. */
extern int gcc_demangle(const char *name, void (*write)(const char *, size_t, void *),
                        void *context) __asm__("__gcclibcxx_demangle_callback");

enum { MAX_GROWTH = 64, MAX_MANGLED_BYTES = 1024 /* GCC's own limit */ };

typedef struct {
    char text[MAX_GROWTH * MAX_MANGLED_BYTES + 1];
    size_t length, limit;
    jmp_buf too_long;
} output;

static void append(const char *text, size_t length, void *context) {
    output *out = context;
    if (length > out->limit - out->length)
        longjmp(out->too_long, 1);
    memcpy(out->text + out->length, text, length);
    out->length += length;
    out->text[out->length] = '\0';
}

static bool demangle_into(const char *name, output *out) {
    out->length = 0;
    if (setjmp(out->too_long))
        return false;
    return gcc_demangle(name, append, out) == 0 && out->length > 0;
}

/* The demangler walks a pack expansion before it prints any of it, where no cap could stop it. So
 * first try the name with each such operator swapped for one that only prints its operand. */
static bool packs_are_small(const char *name, size_t length, output *out) {
    static const char swaps[][2][3] = {{"Dp", "VK"}, {"sp", "ng"}, {"sZ", "ng"}};
    char plain[MAX_MANGLED_BYTES + 1];
    memcpy(plain, name, length + 1);
    for (size_t i = 0; i < sizeof swaps / sizeof *swaps; i++)
        for (char *at = plain; (at = strstr(at, swaps[i][0]));)
            memcpy(at, swaps[i][1], 2);
    return strcmp(plain, name) == 0 || demangle_into(plain, out);
}

char *inspect_demangle(const char *name) {
    size_t length = strlen(name);
    if (strncmp(name, "_Z", 2) != 0 || length > MAX_MANGLED_BYTES)
        return strdup(name);
    output *out = malloc(sizeof *out);
    if (!out)
        return NULL;
    out->limit = MAX_GROWTH * length;
    char *result =
        strdup(packs_are_small(name, length, out) && demangle_into(name, out) ? out->text : name);
    free(out);
    return result;
}
