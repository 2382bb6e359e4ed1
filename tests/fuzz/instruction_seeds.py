NAMES = [
    "/*0100*/ @!P0 HMMA.SP.16832.F32.BF16 R4, R8, R12, R4 ;",
    "HMMA.884.F16.F16.STEP1",
    "QGMMA.64x256x32.F32.E4M3.E5M2",
    "OMMA.SF.16864.F32.E2M1.E2M1.UE4M3.4X",
    "UTCHMMA.2CTA",
    "HFMA2.MMA",
    "wgmma m64n256k16",
    "m16n8k16",
    "fma.rn.f16x2",
    "wmma.mma.sync.aligned.row.col.m16n16k16.f32.f32",
    "cp.async.bulk.tensor.2d.global.shared::cta",
    '.func (.param .b32 r) f() { mma.sp::ordered_metadata.m16n8k32.f16; } /* */ "s" // c\n'
    ".extern .func g(); .entry k(.param .u64 p) .maxntid 32 { { call f; } tcgen05.mma.ws; }",
]


def write_seeds(folder, build_dir):
    for index, name in enumerate(NAMES):
        (folder / str(index)).write_text(name)
