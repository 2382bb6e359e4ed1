#include "cli/explain/explain.h"

static const char turing[] =
    "  global memory\n"
    "       |  LDG: each thread loads into its registers\n"
    "       v\n"
    "   registers\n"
    "       |  STS\n"
    "       v\n"
    "  shared memory\n"
    "       |  ldmatrix (LDSM)\n"
    "       v\n"
    "   registers --- a, b ---> Tensor Cores    one warp issues mma.sync (HMMA, IMMA)\n"
    "       ^                        |\n"
    "       +--------- sums ---------+\n";

static const char ampere[] =
    "  global memory\n"
    "       |  cp.async (LDGSTS): each thread copies, past its registers\n"
    "       v\n"
    "  shared memory\n"
    "       |  ldmatrix (LDSM)\n"
    "       v\n"
    "   registers --- a, b ---> Tensor Cores    one warp issues mma.sync (HMMA, IMMA)\n"
    "       ^                        |\n"
    "       +--------- sums ---------+\n";

static const char hopper[] =
    "  global memory\n"
    "       |  TMA (UTMALDG): one thread asks for a whole tile\n"
    "       v\n"
    "  shared memory --- a, b ---> Tensor Cores    four warps issue wgmma (HGMMA)\n"
    "                                 ^   |\n"
    "                           sums  |   v\n"
    "                               registers      a may come from here too\n";

static const char blackwell[] =
    "  global memory\n"
    "       |  TMA (UTMALDG): one thread asks for a whole tile\n"
    "       v\n"
    "  shared memory --- a, b ---> Tensor Cores    one thread issues tcgen05.mma (UTCHMMA)\n"
    "       |                         ^   |\n"
    "       |                   sums  |   v\n"
    "       +--- tcgen05.cp ----> tensor memory    256 KB in each SM; a may come from here too\n"
    "            (UTCCP)                |  tcgen05.ld (LDTM)\n"
    "                                   v\n"
    "                               registers\n"
    "\n"
    "  TMA fills shared memory, and never touches tensor memory.\n";

static const char blackwell_desktop[] =
    "  global memory\n"
    "       |  TMA (UTMALDG): one thread asks for a whole tile\n"
    "       v\n"
    "  shared memory\n"
    "       |  ldmatrix (LDSM)\n"
    "       v\n"
    "   registers --- a, b ---> Tensor Cores    one warp issues mma.sync (HMMA, QMMA, OMMA)\n"
    "       ^                        |\n"
    "       +--------- sums ---------+\n"
    "\n"
    "  This Blackwell has neither wgmma nor tensor memory.\n";

const char *explain_data_path(int sm) {
    switch (sm / 10) {
    case 7: return turing;
    case 8: return ampere;
    case 9: return hopper;
    case 10:
    case 11: return blackwell;
    case 12: return blackwell_desktop;
    default: return NULL;
    }
}
