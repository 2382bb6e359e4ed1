/* Asynchronous copies. A copy into shared memory turns its target to garbage at once, and lands as
 * late as it may, so both a missing wait and an early reuse show. A store reads its source late. */
#include <stdlib.h>
#include <string.h>

#include "simulator/machine/state.h"

enum { UNIT = 16, BOX_ALIGNMENT = 128, LONGEST_OVERTAKE = 8 };

/* ---- Queues ---- */

void sim_enqueue(sim_queue *queue, sim_work *work, void (*run)(sim_work *work)) {
    *work = (sim_work){run, NULL, sim.running, queue->groups};
    *(queue->first ? &queue->last->next : &queue->first) = work;
    queue->last = work;
}

/* Runs the work that follows `previous`, or the first if that is NULL. */
static void finish_after(sim_queue *queue, sim_work *previous) {
    sim_work **link = previous ? &previous->next : &queue->first;
    sim_work *work = *link;
    *link = work->next;
    if (queue->last == work)
        queue->last = previous;
    work->run(work);
    free(work);
}

void sim_drain(sim_queue *queue, uint32_t pending_groups) {
    while (queue->first && queue->first->group + pending_groups < queue->groups)
        finish_after(queue, NULL);
}

void sim_finish_a_transfer(void) {
    sim_work *previous = NULL;
    sim_work *work = sim.transfers.first;
    for (int64_t i = test_between(&sim.rng, 0, LONGEST_OVERTAKE); i > 0 && work->next; i--) {
        previous = work;
        work = work->next;
    }
    sim.running = work->issuer; /* which takes the blame for a fault */
    finish_after(&sim.transfers, previous);
}

/* ---- Deliveries to shared memory ---- */

typedef struct {
    sim_work work;
    uint32_t barrier; /* or 0 */
    uint32_t count, unit_bytes;
    struct {
        uint32_t to;
        unsigned char bytes[UNIT];
    } units[];
} delivery;

static delivery *new_delivery(uint32_t units, uint32_t unit_bytes, uint32_t barrier) {
    delivery *self = sim_allocate(sizeof *self + units * sizeof *self->units);
    self->barrier = barrier;
    self->unit_bytes = unit_bytes;
    return self;
}

/* Returns the unit's bytes, which are zero. */
static unsigned char *add_unit(delivery *self, uint32_t to) {
    if (self->barrier && self->barrier >> SIM_RANK_SHIFT != to >> SIM_RANK_SHIFT)
        sim_fail("a copy and its mbarrier are in different blocks");
    memset(sim_cluster_shared(to, self->unit_bytes), GARBAGE, self->unit_bytes);
    self->units[self->count].to = to;
    return self->units[self->count++].bytes;
}

static void deliver(sim_work *work) {
    const delivery *self = (delivery *)work;
    for (uint32_t i = 0; i < self->count; i++)
        memcpy(sim.shared + self->units[i].to, self->units[i].bytes, self->unit_bytes);
    if (self->barrier)
        sim_mbarrier_add(self->barrier, 0, -(int32_t)(self->count * self->unit_bytes));
}

void sim_send(uint32_t to, const void *from, uint32_t bytes, uint32_t barrier) {
    delivery *self = new_delivery(bytes / UNIT, UNIT, barrier);
    for (uint32_t done = 0; done < bytes; done += UNIT)
        memcpy(add_unit(self, to + done), (const char *)from + done, UNIT);
    sim_enqueue(&sim.transfers, &self->work, deliver);
}

void sim_bulk_load(uint32_t to, const void *from, uint32_t bytes, uint32_t barrier) {
    if (((uintptr_t)from | bytes) % UNIT != 0)
        sim_fail("a misaligned bulk copy, of %u bytes from %p", bytes, from);
    sim_check_allocated((uintptr_t)from, bytes);
    sim_send(to, from, bytes, barrier);
}

/* ---- cp.async ---- */

void sim_copy(uint32_t to, const void *from, uint32_t bytes) {
    (void)sim_shared(to, bytes);
    delivery *self = new_delivery(1, bytes, 0);
    unsigned char *unit = add_unit(self, to);
    if (from)
        memcpy(unit, sim_global(from, bytes), bytes);
    sim_enqueue(&sim.running->copies, &self->work, deliver);
}

void sim_commit_copies(void) {
    sim.running->copies.groups++;
}

void sim_wait_for_copies(uint32_t pending_groups) {
    sim_drain(&sim.running->copies, pending_groups);
}

static void finish_all(sim_queue *queue) {
    while (queue->first)
        finish_after(queue, NULL);
}

/* ---- TMA ---- */

/* A box, as units of 16 bytes. */
typedef struct {
    sim_tensor_map map;
    int32_t at[SIM_MAX_RANK];
    uint32_t shared, row_units, units;
} tiling;

typedef struct {
    uintptr_t global;
    uint32_t shared;
    uint32_t bytes_inside; /* the tensor */
} unit_place;

static tiling tiling_of(sim_box box, uint32_t shared) {
    tiling self = {.shared = shared};
    memcpy(&self.map, box.map, sizeof self.map);
    memcpy(self.at, box.at, sizeof self.at);
    if (self.map.rank != box.rank)
        sim_fail("a box of rank %u in a tensor map of rank %u", box.rank, self.map.rank);
    if (shared % BOX_ALIGNMENT != 0 || box.at[0] * self.map.stride_bytes[0] % UNIT != 0)
        sim_fail("a misaligned box, at element %d of a row and %#x in shared memory", box.at[0],
                 shared);
    self.units = self.row_units = (uint32_t)(self.map.box[0] * self.map.stride_bytes[0] / UNIT);
    for (int axis = 1; axis < self.map.rank; axis++)
        self.units *= self.map.box[axis];
    return self;
}

static unit_place place_of(const tiling *box, uint32_t unit) {
    const sim_tensor_map *map = &box->map;
    uint32_t row = unit / box->row_units;
    const uint32_t in_row = unit % box->row_units * UNIT;
    const uint32_t pitch = map->swizzle_bytes ? map->swizzle_bytes : box->row_units * UNIT;
    const int64_t byte = box->at[0] * (int64_t)map->stride_bytes[0] + in_row;
    const int64_t left = byte < 0 ? 0 : (int64_t)(map->extent[0] * map->stride_bytes[0]) - byte;
    unit_place place = {map->base + (uintptr_t)byte,
                        sim_swizzle(box->shared + row * pitch + in_row, map->swizzle_bytes),
                        left <= 0     ? 0
                        : left < UNIT ? (uint32_t)left
                                      : UNIT};
    for (int axis = 1; axis < map->rank; row /= map->box[axis++]) {
        const uint64_t at = (uint64_t)((int64_t)box->at[axis] + row % map->box[axis]);
        place.global += at * map->stride_bytes[axis];
        if (at >= map->extent[axis])
            place.bytes_inside = 0;
    }
    if (place.bytes_inside)
        sim_check_allocated(place.global, place.bytes_inside);
    return place;
}

static void round_to_tf32(unsigned char unit[UNIT]) {
    uint32_t words[UNIT / 4];
    memcpy(words, unit, UNIT);
    for (uint32_t *bits = words; bits < words + UNIT / 4; bits++) {
        const bool is_nan = *bits << 1 > 0xff000000;
        *bits = (is_nan ? INT32_MAX : *bits + 0xfff + (*bits >> 13 & 1)) & ~0x1fffU;
    }
    memcpy(unit, words, UNIT);
}

static void load_box(uint32_t to, sim_box box, uint32_t barrier) {
    const tiling from = tiling_of(box, to);
    delivery *self = new_delivery(from.units, UNIT, barrier);
    for (uint32_t i = 0; i < from.units; i++) {
        const unit_place place = place_of(&from, i);
        unsigned char *unit = add_unit(self, place.shared);
        if (place.bytes_inside)
            memcpy(unit, (const void *)place.global, place.bytes_inside);
        if (from.map.rounds_to_tf32)
            round_to_tf32(unit);
    }
    sim_enqueue(&sim.transfers, &self->work, deliver);
}

void sim_tma_load(uint32_t to, sim_box box, uint32_t barrier, uint32_t blocks) {
    if (!blocks)
        load_box(to, box, barrier);
    for (uint32_t rank = 0; blocks >> rank; rank++)
        if (blocks >> rank & 1)
            load_box((to & ADDRESS_MASK) | rank << SIM_RANK_SHIFT, box,
                     (barrier & ADDRESS_MASK) | rank << SIM_RANK_SHIFT);
}

typedef struct {
    sim_work work;
    tiling box;
} store;

/* A row that ends inside a unit gets all of it, as it may in hardware. */
static void finish_store(sim_work *work) {
    const tiling *box = &((store *)work)->box;
    for (uint32_t i = 0; i < box->units; i++) {
        const unit_place place = place_of(box, i);
        if (place.bytes_inside)
            memcpy(sim_global((void *)place.global, UNIT), sim_shared(place.shared, UNIT), UNIT);
    }
}

void sim_tma_store(sim_box box, uint32_t from) {
    store *self = sim_allocate(sizeof *self);
    self->box = tiling_of(box, from);
    sim_enqueue(&sim.running->stores, &self->work, finish_store);
}

void sim_commit_stores(void) {
    sim.running->stores.groups++;
}

void sim_wait_for_stores(uint32_t pending_groups) {
    sim_drain(&sim.running->stores, pending_groups);
}

void sim_leave_copies(void) {
    if (sim.running->warp->wgmmas.first)
        sim_fail("it exits before it has waited for a wgmma");
    if (sim.running->stores.first)
        sim_fail("it exits before TMA has read what it stores");
    finish_all(&sim.running->copies);
}
