/* Any bytes, read as a fatbin, are refused with a reason or give counts that add up.
 * Sources: src/inspect
 */
#include "fuzz/code_reading.h"
#include "fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    return scan_format("\x50\xed\x55\xba", data, size);
}
