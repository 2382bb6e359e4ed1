/* Any text, read as an instruction's name, is refused or gives figures that fit its shape. The same
 * text is read as a PTX module too.
 * Sources: src/inspect src/cli/sass/ptx_kernels.c
 */
#include <stdlib.h>
#include <string.h>

#include "cli/sass/ptx_kernels.h"
#include "fuzz/fuzz.h"
#include "inspect/instruction.h"

static bool is_sound(const inspect_instruction *instruction) {
    int64_t product = (int64_t)instruction->m * instruction->n * instruction->k;
    return instruction->about && instruction->threads > 0 && instruction->macs >= product &&
           (!instruction->is_matrix || instruction->macs <= 4 * product) &&
           (*inspect_spell(instruction).shape != '\0') == (product > 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *name = strndup((const char *)data, size);
    inspect_instruction instruction;
    if (name && !inspect_parse_instruction(name, &instruction) && !is_sound(&instruction))
        abort();
    free(name);

    sass_ptx_module *module = sass_ptx_read((const char *)data, size);
    sass_ptx_free(sass_ptx_of(module, "k"));
    sass_ptx_module_free(module);
    return 0;
}
