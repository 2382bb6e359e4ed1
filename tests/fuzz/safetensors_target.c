/* Reads a .safetensors file, with a tensor's name and without.
 * Sources: src/cli/files */
#include "cli/files/safetensors.h"
#include "fuzz/tensor_reading.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    read_as_tensor(data, size, "");
    read_as_tensor(data, size, ":weight");
    safetensors_count(fuzz_file(data, size));
    return 0;
}
