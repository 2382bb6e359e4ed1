#include "gpu/ledger.h"

#include <ctype.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { NAME_BYTES = 160, MOST_KERNELS = 256, MOST_TRAITS = 160, PLANS_SHOWN = 10 };

typedef struct {
    char name[NAME_BYTES];
    int runs, failures;
} tally;

typedef struct {
    tally items[MOST_TRAITS];
    int count;
} tally_list;

typedef struct {
    tally all;
    tally_list traits, plans_shown, messages_shown;
} account;

static struct {
    pthread_mutex_t lock;
    account accounts[MOST_KERNELS];
    int count;
} ledger = {.lock = PTHREAD_MUTEX_INITIALIZER};

static account *account_of(const char *kernel) {
    int i = 0;
    while (i < ledger.count && strcmp(ledger.accounts[i].all.name, kernel) != 0)
        i++;
    if (i == MOST_KERNELS)
        abort();
    if (i == ledger.count)
        (void)snprintf(ledger.accounts[ledger.count++].all.name, NAME_BYTES, "%s", kernel);
    return &ledger.accounts[i];
}

/* Returns whether the name is new. A full list takes no more. */
static bool count_in(tally_list *list, const char *name, bool passed) {
    int i = 0;
    while (i < list->count && strcmp(list->items[i].name, name) != 0)
        i++;
    if (i == MOST_TRAITS)
        return false;
    if (i == list->count)
        (void)snprintf(list->items[list->count++].name, NAME_BYTES, "%.*s", NAME_BYTES - 1, name);
    list->items[i].failures += !passed;
    return list->items[i].runs++ == 0;
}

/* The kind of a plan is what follows its tile, without the numbers. */
static bool is_news(const case_run *run, const char *message) {
    case_text kind = case_format(&run->call);
    char *end = kind.text + strlen(kind.text);
    for (const char *c = run->plan + strcspn(run->plan, "/"); *c; c++)
        if (!isdigit((unsigned char)*c))
            *end++ = *c;
    *end = 0;
    pthread_mutex_lock(&ledger.lock);
    account *kernel = account_of(run->kernel);
    bool news = count_in(&kernel->messages_shown, message, false);
    news |=
        kernel->plans_shown.count < PLANS_SHOWN && count_in(&kernel->plans_shown, kind.text, false);
    pthread_mutex_unlock(&ledger.lock);
    return news;
}

void ledger_open(void) {
    case_fault_filter = is_news;
}

static void count_call(tally_list *traits, const test_case *call, bool passed) {
    const case_extension *extension = &call->extension;
    const checkpoint_recipe *weight = &call->quantisation.weight;
    const struct {
        const char *name;
        bool holds;
    } facts[] = {
        {"grouped", extension->grouping != TCMM_UNGROUPED},
        {"batched", !extension->grouping && call->batch > 1},
        {"gathered", extension->gathers},
        {"gate", extension->gate.dtype != TCMM_NO_TYPE},
        {"no_gate", !extension->gate.dtype},
        {"preactivation", extension->preactivation.dtype || extension->gate_preactivation.dtype},
        {"scale_d", call->quantisation.scale_d.dtype != TCMM_NO_TYPE},
        {"by_column", call->quantisation.b_by_column},
        {"zeros", weight->has_zeros},
        {"act_order", weight->order >= ORDER_SHUFFLED},
        {"odd_groups", (weight->group_size & (weight->group_size - 1)) != 0},
        {"small_groups", weight->group_size > 0 && weight->group_size < 128},
        {"ragged_k", call->k % 128 != 0},
        {"ragged_n", call->n % 64 != 0},
        {"one_block_of_k", call->k <= 128},
        {"long_k", call->k > 1024},
        {"bias", call->bias.dtype != TCMM_NO_TYPE},
        {"beta", call->beta != 0},
        {"activation", call->activation != TCMM_NO_ACTIVATION},
        {"column_major_d", call->d.col_major},
        {"lower", call->blas.triangle == TCMM_LOWER},
        {"upper", call->blas.triangle == TCMM_UPPER},
        {"input_pointers", call->a.by_pointer || call->b.by_pointer},
        {"output_pointers", call->c.by_pointer || call->d.by_pointer},
        {"conjugate_a", (call->flags & TCMM_CONJUGATE_A) != 0},
        {"conjugate_b", (call->flags & TCMM_CONJUGATE_B) != 0},
        {"complex_scalar", call->blas.alpha_imag != 0 || call->blas.beta_imag != 0},
        {"special", call->data == CASE_SPECIAL},
        {"constant_b", (call->flags & TCMM_CONSTANT_B) != 0},
        {"reproducible", (call->flags & TCMM_REPRODUCIBLE) != 0}};
    for (size_t i = 0; i < sizeof facts / sizeof *facts; i++)
        if (facts[i].holds)
            count_in(traits, facts[i].name, passed);
    char output[16];
    (void)snprintf(output, sizeof output, "d=%s", test_format_of(call->d.dtype)->name);
    count_in(traits, output, passed);
    count_in(traits, case_format(call).text, passed);
}

/* The first part of a plan's name counts by its width alone. A mean is no choice of the plan's. */
static void count_plan(tally_list *traits, const char *plan, bool passed) {
    char parts[NAME_BYTES];
    char *rest = NULL;
    (void)snprintf(parts, sizeof parts, "%s", plan);
    for (char *part = strtok_r(parts, "/", &rest); part; part = strtok_r(NULL, "/", &rest)) {
        const char *width = part == parts ? strrchr(part, 'x') : NULL;
        if (strncmp(part, "mean", 4) != 0)
            count_in(traits, width ? width : part, passed);
    }
}

bool ledger_record(const case_run *run, bool passed) {
    pthread_mutex_lock(&ledger.lock);
    account *kernel = account_of(run->kernel);
    kernel->all.runs++;
    kernel->all.failures += !passed;
    count_call(&kernel->traits, &run->call, passed);
    count_plan(&kernel->traits, run->plan, passed);
    pthread_mutex_unlock(&ledger.lock);
    return passed;
}

int ledger_runs(const char *kernel) {
    pthread_mutex_lock(&ledger.lock);
    const int runs = account_of(kernel)->all.runs;
    pthread_mutex_unlock(&ledger.lock);
    return runs;
}

static int by_share_failed(const void *first, const void *second) {
    const tally *x = first;
    const tally *y = second;
    const double difference = (double)y->failures * x->runs - (double)x->failures * y->runs;
    return difference != 0 ? (difference > 0) - (difference < 0) : y->runs - x->runs;
}

static void print_traits(tally_list *traits) {
    qsort(traits->items, (size_t)traits->count, sizeof *traits->items, by_share_failed);
    (void)fputs("        failed:", stderr);
    for (const tally *trait = traits->items; trait < traits->items + traits->count; trait++)
        (void)fprintf(stderr, " %s %d/%d", trait->name, trait->failures, trait->runs);
    (void)fputs("\n", stderr);
}

void ledger_print(void) {
    pthread_mutex_lock(&ledger.lock);
    if (ledger.count > 0)
        (void)fputs("passed failed\n", stderr);
    for (account *kernel = ledger.accounts; kernel < ledger.accounts + ledger.count; kernel++) {
        const tally *all = &kernel->all;
        (void)fprintf(stderr, "%6d %6d %s\n", all->runs - all->failures, all->failures,
                      *all->name ? all->name : "(no kernel)");
        if (all->failures)
            print_traits(&kernel->traits);
    }
    pthread_mutex_unlock(&ledger.lock);
}
