#include "cuda/heap.h"

#include <errno.h>
#include <stdatomic.h>
#include <stddef.h>

void *__real_malloc(size_t bytes);
void *__real_calloc(size_t count, size_t bytes);
void *__real_aligned_alloc(size_t alignment, size_t bytes);
int __real_posix_memalign(void **memory, size_t alignment, size_t bytes);
void __real_free(void *memory);
__typeof__(__real_malloc) __wrap_malloc;
__typeof__(__real_calloc) __wrap_calloc;
__typeof__(__real_aligned_alloc) __wrap_aligned_alloc;
__typeof__(__real_posix_memalign) __wrap_posix_memalign;
__typeof__(__real_free) __wrap_free;

static _Atomic int64_t allocations, faults, held;
static int64_t first_failure;
static bool keeps_failing;

void heap_fail_allocation(int64_t n, bool persistent) {
    first_failure = n > 0 ? allocations + n : 0;
    keeps_failing = persistent;
}

int64_t heap_faults(void) {
    return faults;
}

int64_t heap_blocks_held(void) {
    return held;
}

static bool must_fail(void) {
    const int64_t number = ++allocations;
    const bool fails =
        first_failure > 0 && (keeps_failing ? number >= first_failure : number == first_failure);
    faults += fails;
    return fails;
}

static void *counted(void *memory) {
    held += memory != NULL;
    return memory;
}

void *__wrap_malloc(size_t bytes) {
    return must_fail() ? NULL : counted(__real_malloc(bytes));
}

void *__wrap_calloc(size_t count, size_t bytes) {
    return must_fail() ? NULL : counted(__real_calloc(count, bytes));
}

void *__wrap_aligned_alloc(size_t alignment, size_t bytes) {
    return must_fail() ? NULL : counted(__real_aligned_alloc(alignment, bytes));
}

int __wrap_posix_memalign(void **memory, size_t alignment, size_t bytes) {
    const int error = must_fail() ? ENOMEM : __real_posix_memalign(memory, alignment, bytes);
    held += error == 0;
    return error;
}

void __wrap_free(void *memory) {
    held -= memory != NULL;
    __real_free(memory);
}
