/* A short mangled name can stand for an exponentially long one, so the work is capped. */
#include <setjmp.h>
#include <stdio.h>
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

/* Such as "OT0_". It takes no walk, and if its pack is empty it prints only when expanded. */
static bool is_template_parameter(const char *type) {
    type += strspn(type, "OPRK");
    return *type == 'T' && type[1 + strspn(type + 1, "0123456789")] == '_';
}

/* The demangler walks a pack expansion before it prints any of it, where no cap could stop it. So
 * first try the name with each such operator swapped for one that only prints its operand. */
static bool packs_are_small(const char *name, size_t length, output *out) {
    static const char swaps[][2][3] = {{"Dp", "VK"}, {"sp", "ng"}, {"sZ", "ng"}};
    char plain[MAX_MANGLED_BYTES + 1];
    memcpy(plain, name, length + 1);
    for (size_t i = 0; i < sizeof swaps / sizeof *swaps; i++)
        for (char *at = plain; (at = strstr(at, swaps[i][0])); at += 2)
            if (!is_template_parameter(at + 2))
                memcpy(at, swaps[i][1], 2);
    return strcmp(plain, name) == 0 || demangle_into(plain, out);
}

/* For a name too long to spell out: "_ZN7cutlass6KernelI..." gives "cutlass::Kernel<...>". */
static bool outline_into(const char *name, output *out) {
    const char *at = name + strlen("_Z");
    at += *at == 'N';
    out->length = 0;
    while (*at >= '1' && *at <= '9') {
        char *word;
        size_t length = strtoul(at, &word, 10);
        if (length > MAX_MANGLED_BYTES || strnlen(word, length) < length ||
            out->length > MAX_MANGLED_BYTES)
            return false;
        out->length += (size_t)snprintf(out->text + out->length, sizeof out->text - out->length,
                                        "%s%.*s", out->length ? "::" : "", (int)length, word);
        at = word + length;
        if (name[2] != 'N')
            break;
    }
    memcpy(out->text + out->length, "<...>", sizeof "<...>");
    return out->length > 0 && *at == 'I';
}

char *inspect_demangle(const char *name) {
    if (strncmp(name, "_Z", 2) != 0)
        return strdup(name);
    output *out = malloc(sizeof *out);
    if (!out)
        return NULL;
    size_t length = strlen(name);
    out->limit = MAX_GROWTH * length;
    bool is_spelt = (length <= MAX_MANGLED_BYTES && packs_are_small(name, length, out) &&
                     demangle_into(name, out)) ||
                    outline_into(name, out);
    char *result = strdup(is_spelt ? out->text : name);
    free(out);
    return result;
}
