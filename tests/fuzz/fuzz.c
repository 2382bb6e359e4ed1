#include "fuzz/fuzz.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* Closes the descriptor of the call before. */
static const char *path_of(int descriptor) {
    static char path[32];
    static int previous = -1;
    if (previous >= 0)
        close(previous);
    previous = descriptor;
    snprintf(path, sizeof path, "/dev/fd/%d", descriptor);
    return path;
}

const char *fuzz_file(const uint8_t *data, size_t size) {
    int descriptor = memfd_create("input", 0);
    if (write(descriptor, data, size) != (ssize_t)size)
        abort();
    return path_of(descriptor);
}

const char *fuzz_pipe(const uint8_t *data, size_t size) {
    int ends[2];
    if (pipe2(ends, O_NONBLOCK) != 0 || write(ends[1], data, size) < 0)
        abort();
    close(ends[1]);
    return path_of(ends[0]);
}
