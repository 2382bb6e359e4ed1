/* Where CUPTI may be. */
#include <dlfcn.h>
#include <glob.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "probe/cupti_table.h"
#include "probe/log.h"

static void *load(const char *path) {
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    probe_log("%s: %s", path, library ? "loaded" : dlerror());
    return library;
}

static bool folder_of(const char *path, char folder[PATH_MAX]) {
    const char *slash = strrchr(path, '/');
    return slash && snprintf(folder, PATH_MAX, "%.*s", (int)(slash - path), path) < PATH_MAX;
}

void *probe_load_beside(const void *address, const char *file) {
    Dl_info info;
    char folder[PATH_MAX], path[PATH_MAX];
    if (!dladdr(address, &info) || !folder_of(info.dli_fname, folder) ||
        snprintf(path, sizeof path, "%s/%s", folder, file) >= (int)sizeof path)
        return NULL;
    return load(path);
}

/* `folders` is a pattern. The newest version that loads wins. */
static void *load_under(const char *root, const char *folders) {
    char pattern[PATH_MAX];
    glob_t found;
    if (!root || snprintf(pattern, sizeof pattern, "%s/%s/libcupti.so.1[2-9]", root, folders) >=
                     (int)sizeof pattern)
        return NULL;
    void *library = NULL;
    if (glob(pattern, GLOB_BRACE, NULL, &found) == 0)
        for (size_t i = found.gl_pathc; i > 0 && !library; i--)
            library = load(found.gl_pathv[i - 1]);
    globfree(&found);
    return library;
}

typedef struct {
    const char *part;
    char path[PATH_MAX];
} loaded_search;

static int match_loaded(struct dl_phdr_info *info, size_t size, void *context) {
    (void)size;
    loaded_search *search = context;
    if (!strstr(info->dlpi_name, search->part))
        return 0;
    snprintf(search->path, sizeof search->path, "%s", info->dlpi_name);
    return 1;
}

static void *load_the_programs_own(void) {
    loaded_search search = {.part = "/libcupti"};
    if (dl_iterate_phdr(match_loaded, &search))
        return load(search.path);
    static const char *const neighbours[] = {"/libcudart.so", "/libcublas.so", "/libnvrtc.so"};
    void *library = NULL;
    for (size_t i = 0; i < sizeof neighbours / sizeof *neighbours && !library; i++) {
        char folder[PATH_MAX];
        search.part = neighbours[i];
        if (dl_iterate_phdr(match_loaded, &search) && folder_of(search.path, folder))
            library = load_under(folder, "{.,../../cuda_cupti/lib}");
    }
    return library;
}

static void *load_installed(void) {
    static const char toolkit[] = "{lib64,lib,extras/CUPTI/lib64}";
    static const char pip[] = "lib/python3*/*-packages/nvidia/{cuda_cupti,cu1?}/lib";
    char user[PATH_MAX], python[PATH_MAX] = "", program[PATH_MAX], folder[PATH_MAX];
    const char *home = getenv("HOME");
    snprintf(user, sizeof user, "%s/.local", home ? home : "");
    if (realpath("/proc/self/exe", program) && folder_of(program, folder))
        folder_of(folder, python);
    const char *const places[][2] = {{getenv("CUDA_HOME"), toolkit},
                                     {getenv("CUDA_PATH"), toolkit},
                                     {"/usr/local/cuda", toolkit},
                                     {getenv("VIRTUAL_ENV"), pip},
                                     {getenv("CONDA_PREFIX"), toolkit},
                                     {getenv("CONDA_PREFIX"), pip},
                                     {python, pip},
                                     {user, pip},
                                     {"/usr/local", pip}};
    void *library = NULL;
    for (size_t i = 0; i < sizeof places / sizeof *places && !library; i++)
        library = load_under(places[i][0], places[i][1]);
    return library;
}

void *probe_find_cupti(void) {
    void *library = load_the_programs_own();
    if (!library)
        library = load("libcupti.so.13");
    if (!library)
        library = load_installed();
    if (!library) /* where scripts/setup puts it, seen from build/lib */
        library = probe_load_beside(&cupti, "../../.cache/cuda/lib/libcupti.so.13");
    return library ? library : load("libcupti.so.12");
}
