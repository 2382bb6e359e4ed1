#include "cli/sass/count_text.h"

cli_text cli_count_text(uint64_t count) {
    uint64_t unit = 1;
    while (count / unit >= 1000)
        unit *= 1000;
    cli_text result = {0};
    cli_append(result.text, sizeof result.text, "%d", (int)(count / unit));
    while (unit /= 1000)
        cli_append(result.text, sizeof result.text, ",%03d", (int)(count / unit % 1000));
    return result;
}
