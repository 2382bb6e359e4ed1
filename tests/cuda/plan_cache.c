#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "cuda/plan_cache.h"

static tcmm_plan_cache cache = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* Keys as real shapes give them: multiples of a large power of two. */
static tcmm_cached_plan entry_of(int number) {
    return (tcmm_cached_plan){.key.words = {number / 32 * 1024, number % 32 * 4096},
                              .plan.variant = number};
}

static void store_range(int first, int end) {
    for (int number = first; number < end; number++) {
        const tcmm_cached_plan entry = entry_of(number);
        tcmm_plan_cache_store(&cache, &entry);
    }
}

static int count_found(int first, int end) {
    int found = 0;
    for (int number = first; number < end; number++) {
        tcmm_cached_plan entry = {.key = entry_of(number).key, .plan.variant = -1};
        if (!tcmm_plan_cache_find(&cache, &entry))
            continue;
        assert_int_equal(entry.plan.variant, number);
        found++;
    }
    return found;
}

static void recent_plans_are_kept_and_old_ones_leave(void **state) {
    (void)state;
    assert_int_equal(count_found(0, 1000), 0); /* the first key is all zeros, like an unused slot */
    store_range(0, 1000);
    assert_in_range(count_found(0, 1000), 980, 1000);
    store_range(1000, 20000);
    assert_int_equal(count_found(0, 1000), 0);
    assert_in_range(count_found(19000, 20000), 980, 1000);
}

static void a_second_store_replaces_the_first(void **state) {
    (void)state;
    tcmm_cached_plan entry = entry_of(50000);
    tcmm_plan_cache_store(&cache, &entry);
    entry.loaded = true;
    tcmm_plan_cache_store(&cache, &entry);
    entry.loaded = false;
    assert_true(tcmm_plan_cache_find(&cache, &entry));
    assert_true(entry.loaded);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(recent_plans_are_kept_and_old_ones_leave),
        cmocka_unit_test(a_second_store_replaces_the_first),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
