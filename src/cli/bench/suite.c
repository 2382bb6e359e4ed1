/* The default suite: bench/shapes.tsv, embedded so that the command needs no files. */
#include <string.h>

#include "cli/bench/shapes.h"

__asm__(".pushsection .rodata\n"
        "bench_suite_text:\n"
        ".incbin \"" TCMM_SUITE_PATH "\"\n"
        ".byte 0\n"
        ".popsection");
extern const char bench_suite_text[] __attribute__((visibility("hidden")));

int shapes_suite(shape_list *shapes) {
    return shapes_parse("the suite", bench_suite_text, strlen(bench_suite_text), shapes);
}
