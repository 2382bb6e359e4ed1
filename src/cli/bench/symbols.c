#include "cli/bench/symbols.h"

#include <dlfcn.h>
#include <string.h>

#include "cli/bench/problem.h"

bool bench_bind(void *library, const char *library_name, const bench_symbol *symbols, void *table) {
    for (; symbols->name; symbols++) {
        void *function = dlsym(library, symbols->name);
        if (!function)
            return bench_fail("%s has no %s: it may be too old", library_name, symbols->name);
        memcpy((char *)table + symbols->offset, (void *)&function, sizeof function);
    }
    return true;
}
