#include "support/parallel.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_THREADS = 32, STEPS_PER_THREAD = 200000 };

typedef struct {
    test_task *task;
    void *context;
    int64_t count, stride;
    atomic_int_fast64_t next;
} task_list;

static void *take_tasks(void *argument) {
    task_list *list = argument;
    for (int64_t first = 0; (first = atomic_fetch_add(&list->next, list->stride)) < list->count;)
        for (int64_t i = first; i < first + list->stride && i < list->count; i++)
            list->task(list->context, i);
    return NULL;
}

void test_parallel(int64_t count, double steps, test_task *task, void *context) {
    task_list list = {task, context, count, 1 + count / 1024, 0};
    pthread_t helpers[MAX_THREADS];
    cpu_set_t cpus;
    const int available = sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : 1;
    int threads = 1;
    while (threads < available && threads < MAX_THREADS && threads < count &&
           threads < steps / STEPS_PER_THREAD &&
           pthread_create(&helpers[threads], NULL, take_tasks, &list) == 0)
        threads++;
    take_tasks(&list);
    while (--threads > 0)
        pthread_join(helpers[threads], NULL);
}

void *test_allocate(size_t bytes) {
    void *memory = calloc(bytes ? bytes : 1, 1);
    if (!memory) {
        (void)fprintf(stderr, "the test cannot allocate %zu bytes\n", bytes);
        abort();
    }
    return memory;
}
