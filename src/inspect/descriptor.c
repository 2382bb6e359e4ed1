#include "inspect/descriptor.h"

#include <stdlib.h>

enum { OPCODE_UMOV_CONSTANT = 0x882, ALWAYS = 7 /* the predicate that is always true */ };

/* Operations: an opcode's low 9 bits, without the kinds of its operands. */
enum {
    CALL_ABSOLUTE = 0x143,
    CALL_RELATIVE = 0x144,
    BRA = 0x147,
    BRX = 0x149,
    JMP = 0x14a,
    JMX = 0x14c,
    BRXU = 0x158,
    JMXU = 0x159,
    LDCU = 0x1ac,
    SYNCS_EXCH = 0x1b2,
    S2UR = 0x1c3,
    REDUX = 0x1c4,
    CS2UR = 0x1cb,
    UTCATOMSWS = 0x1e3
};

static unsigned operation_of(sass_word word) {
    return sass_bits(word, 0, 9);
}

/* How many uniform registers it may write, from its destination on; too many is harmless. */
static unsigned registers_written(sass_word word) {
    enum { ELECT = 0x2f, UMOV = 0x82, R2UR = 0xca };
    unsigned operation = operation_of(word);
    switch (operation) {
    case UMOV: return sass_opcode(word) == OPCODE_UMOV_CONSTANT ? 1 : 2;
    case ELECT:
    case R2UR:
    case S2UR:
    case REDUX: return 1;
    case LDCU: return 4;
    case SYNCS_EXCH:
    case CS2UR:
    case UTCATOMSWS: return 2;
    /* The uniform datapath. */
    default: return operation >= 0x80 && operation < 0xe0 ? 2 : 0;
    }
}

static uint32_t constant_written(sass_word word) {
    return sass_opcode(word) == OPCODE_UMOV_CONSTANT ? (uint32_t)(word.low >> 32) : 0;
}

/* A branch counts 4-byte steps from the next instruction, in bits 16-23 and 34-81. */
static size_t branch_target(size_t index, sass_word word) {
    uint64_t steps = sass_bits(word, 16, 8) | (uint64_t)sass_bits(word, 34, 24) << 8;
    return index + 1 + (size_t)((int32_t)steps / 4);
}

bool descriptor_start(scanner *scan, span code, descriptor_tracker *tracker) {
    size_t count = code.size / sizeof(sass_word);
    *tracker = (descriptor_tracker){.starts_block = scanner_allocate(scan, count, sizeof(bool)),
                                    .block = 1};
    bool is_written[UNIFORM_REGISTERS] = {0};
    for (size_t i = 0; tracker->starts_block && i < count; i++) {
        sass_word word = sass_word_at(code.data, i);
        unsigned operation = operation_of(word), first = sass_bits(word, 16, 8);
        if (operation == BRA && branch_target(i, word) < count)
            tracker->starts_block[branch_target(i, word)] = true;
        if (operation == CALL_ABSOLUTE || operation == CALL_RELATIVE)
            tracker->starts_block[i] = true;
        tracker->has_indirect_branch |= operation == BRX || operation == JMP || operation == JMX ||
                                        operation == BRXU || operation == JMXU;
        for (unsigned r = first; r < first + registers_written(word) && r < UNIFORM_REGISTERS;
             r++) {
            bool agrees = !is_written[r] || tracker->only_value[r] == constant_written(word);
            tracker->only_value[r] = agrees ? constant_written(word) : 0;
            is_written[r] = true;
        }
    }
    return tracker->starts_block != NULL;
}

uint32_t descriptor_step(descriptor_tracker *tracker, size_t index, sass_word word) {
    tracker->block += tracker->starts_block[index] || tracker->has_indirect_branch;
    unsigned first = sass_bits(word, 16, 8);
    for (unsigned r = first; r < first + registers_written(word) && r < UNIFORM_REGISTERS; r++) {
        tracker->value[r] = sass_bits(word, 12, 4) == ALWAYS ? constant_written(word) : 0;
        tracker->set_in_block[r] = tracker->block;
    }
    /* The descriptor is the second of a pair of registers. */
    unsigned r = (sass_bits(word, 40, 8) + 1) % UNIFORM_REGISTERS;
    bool is_fresh = tracker->set_in_block[r] == tracker->block && tracker->value[r];
    return is_fresh ? tracker->value[r] : tracker->only_value[r];
}

void descriptor_end(descriptor_tracker *tracker) {
    free(tracker->starts_block);
}
