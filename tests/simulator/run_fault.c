/* Usage: run_fault NAME [faulty]. Runs that kernel of faults.cu, and fails if the launch does. */
#include <stdalign.h>

#include "simulator/launch.h"

sim_entry simulate;

static alignas(16) uint32_t ones[2048];

static sim_span allocation_at(uintptr_t address) {
    (void)address;
    return (sim_span){(uintptr_t)ones, sizeof ones};
}

int main(int count, char **words) {
    for (uint32_t *pair = ones; pair < ones + sizeof ones / sizeof *ones; pair++)
        *pair = 0x3f803f80;
    const sim_launch launch = {
        .kernel = words[1],
        .blocks = 64, /* some faults show in few of the orders that warps can take */
        .threads = 256,
        .cluster_blocks = 2,
        .shared_bytes = 2 * sizeof ones,
        .shared_limit = 2 * sizeof ones,
        .starts_early = true,
        .arguments = (void *[]){&words[1], &(void *){ones}, &(bool){count > 2}},
        .allocation_at = allocation_at};
    return count < 2 || !simulate(&launch);
}
