/* Fails each driver call and each host allocation of a whole session in turn, both once and from
 * then on. Every failure must be explained, leak nothing, and leave the handle usable. */
#include <string.h>
#include <sys/mman.h>

#include "cuda/child.h"
#include "cuda/heap.h"

typedef struct {
    const char *device;
    int64_t size;   /* of the product, and odd, so that a GPU packs */
    CUresult error; /* CUDA_SUCCESS fails the heap, not the driver */
    bool persistent;
    int64_t step;
    bool struck; /* whether the session got as far as that step */
} trial;

static trial *current; /* shared with the child */

static bool succeeded(tcmm_status status) {
    if (status == TCMM_OK)
        return true;
    const bool of_memory =
        current->error == CUDA_SUCCESS || current->error == CUDA_ERROR_OUT_OF_MEMORY;
    if (status != TCMM_NO_DEVICE)
        assert_int_equal(status, of_memory ? TCMM_OUT_OF_MEMORY : TCMM_DRIVER_ERROR);
    assert_true(fake_count(FAKE_FAULTS) + heap_faults() > 0);
    if (!strstr(tcmm_error(), "cannot ") && !strstr(tcmm_error(), "driver") &&
        !strstr(tcmm_error(), "memory"))
        fail_msg("status %d is explained by \"%s\"", status, tcmm_error());
    return false;
}

typedef struct {
    tcmm_device *device;
    void *memory[3];
} session;

/* Picks up where an earlier attempt failed. */
static bool attempt(session *self) {
    const int64_t n = current->size;
    const char greeting[] = "hello";
    if (!self->device && !succeeded(tcmm_device_open(current->device, &self->device)))
        return false;
    for (int i = 0; i < 3; i++)
        if (!self->memory[i] &&
            !succeeded(tcmm_alloc(self->device, (size_t)(n * n) * 2, &self->memory[i])))
            return false;
    const tcmm_op op = tcmm_matmul(tcmm_row_major(self->memory[0], TCMM_F16, n, n),
                                   tcmm_row_major(self->memory[1], TCMM_F16, n, n),
                                   tcmm_row_major(self->memory[2], TCMM_F16, n, n));
    tcmm_op smaller = op;
    smaller.a.rows = smaller.d.rows = 8;
    return succeeded(tcmm_copy(self->device, self->memory[0], greeting, sizeof greeting)) &&
           succeeded(tcmm_gemm(self->device, &op, NULL)) &&
           succeeded(tcmm_prepare(self->device, &smaller, NULL)) &&
           succeeded(tcmm_gemm(self->device, &smaller, NULL)) &&
           succeeded(tcmm_synchronize(self->device, NULL));
}

static void set_fault(int64_t step) {
    if (current->error == CUDA_SUCCESS)
        heap_fail_allocation(step, current->persistent);
    else
        fake_fail_call(step, current->error, current->persistent);
}

static void run_session(void) {
    const int64_t blocks = heap_blocks_held();
    session self = {0};
    set_fault(current->step);
    attempt(&self);
    if (fake_count(FAKE_FAULTS) + heap_faults() > 0) {
        set_fault(0);
        assert_true(attempt(&self));
    }
    /* A free that cannot enter the context leaves the memory with the caller, to free again. */
    for (int i = 0; i < 3; i++) {
        const int64_t held = fake_count(FAKE_ALLOCATIONS);
        if (succeeded(tcmm_free(self.device, self.memory[i])))
            continue;
        set_fault(0);
        if (fake_count(FAKE_ALLOCATIONS) == held)
            assert_ok(tcmm_free(self.device, self.memory[i]));
    }
    tcmm_device_close(self.device);
    assert_nothing_held();
    assert_int_equal(heap_blocks_held(), blocks);
    current->struck = fake_count(FAKE_FAULTS) + heap_faults() > 0;
}

static void fail_each_step(const char *device, int64_t size, CUresult error, int64_t least_steps) {
    child_case session_case = {"h100", run_session};
    void *state = &session_case;
    current =
        mmap(NULL, sizeof *current, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(current, MAP_FAILED);
    for (int persistent = 0; persistent < 2; persistent++) {
        *current = (trial){device, size, error, persistent, 0, true};
        while (current->struck) {
            current->step++;
            child_test(&state);
        }
        assert_true(current->step > least_steps);
    }
    munmap(current, sizeof *current);
}

static void each_driver_call_fails(void **state) {
    (void)state;
    fail_each_step("cuda", 4097, CUDA_ERROR_UNKNOWN, 100);
}

static void each_driver_call_runs_out_of_memory(void **state) {
    (void)state;
    fail_each_step("cuda", 4097, CUDA_ERROR_OUT_OF_MEMORY, 100);
}

static void each_host_allocation_fails(void **state) {
    (void)state;
    fail_each_step("cuda", 4097, CUDA_SUCCESS, 2);
    fail_each_step("cpu", 129, CUDA_SUCCESS, 4);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_driver_call_fails),
        cmocka_unit_test(each_driver_call_runs_out_of_memory),
        cmocka_unit_test(each_host_allocation_fails),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
