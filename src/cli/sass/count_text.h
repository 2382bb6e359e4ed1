#ifndef TCMM_CLI_SASS_COUNT_TEXT_H
#define TCMM_CLI_SASS_COUNT_TEXT_H

#include <stdint.h>

#include "cli/text.h"

cli_text cli_count_text(uint64_t count); /* "262,144", in any locale */

#endif
