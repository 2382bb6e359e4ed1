/* wgmma names each of its N / 2 accumulator registers. These lists spell them for every width: as
 * asm text, after three other operands, and as the operands themselves. */
#pragma once

// clang-format off
#define WGMMA_TWO(d, i) WGMMA_SUM((d)[i]), WGMMA_SUM((d)[(i) + 1])
#define WGMMA_FOUR(d, i) WGMMA_TWO(d, i), WGMMA_TWO(d, (i) + 2)
#define WGMMA_EIGHT(d, i) WGMMA_FOUR(d, i), WGMMA_FOUR(d, (i) + 4)

#define WGMMA_TEXT_8 "%3, %4, %5, %6"
#define WGMMA_TEXT_16 WGMMA_TEXT_8 ", %7, %8, %9, %10"
#define WGMMA_TEXT_32 WGMMA_TEXT_16 ", %11, %12, %13, %14, %15, %16, %17, %18"
#define WGMMA_TEXT_48 WGMMA_TEXT_32 ", %19, %20, %21, %22, %23, %24, %25, %26"
#define WGMMA_TEXT_64 WGMMA_TEXT_48 ", %27, %28, %29, %30, %31, %32, %33, %34"
#define WGMMA_TEXT_80 WGMMA_TEXT_64 ", %35, %36, %37, %38, %39, %40, %41, %42"
#define WGMMA_TEXT_96 WGMMA_TEXT_80 ", %43, %44, %45, %46, %47, %48, %49, %50"
#define WGMMA_TEXT_112 WGMMA_TEXT_96 ", %51, %52, %53, %54, %55, %56, %57, %58"
#define WGMMA_TEXT_128 WGMMA_TEXT_112 ", %59, %60, %61, %62, %63, %64, %65, %66"
#define WGMMA_TEXT_144 WGMMA_TEXT_128 ", %67, %68, %69, %70, %71, %72, %73, %74"
#define WGMMA_TEXT_160 WGMMA_TEXT_144 ", %75, %76, %77, %78, %79, %80, %81, %82"
#define WGMMA_TEXT_176 WGMMA_TEXT_160 ", %83, %84, %85, %86, %87, %88, %89, %90"
#define WGMMA_TEXT_192 WGMMA_TEXT_176 ", %91, %92, %93, %94, %95, %96, %97, %98"
#define WGMMA_TEXT_208 WGMMA_TEXT_192 ", %99, %100, %101, %102, %103, %104, %105, %106"
#define WGMMA_TEXT_224 WGMMA_TEXT_208 ", %107, %108, %109, %110, %111, %112, %113, %114"
#define WGMMA_TEXT_240 WGMMA_TEXT_224 ", %115, %116, %117, %118, %119, %120, %121, %122"
#define WGMMA_TEXT_256 WGMMA_TEXT_240 ", %123, %124, %125, %126, %127, %128, %129, %130"

#define WGMMA_SUMS_8(d) WGMMA_FOUR(d, 0)
#define WGMMA_SUMS_16(d) WGMMA_EIGHT(d, 0)
#define WGMMA_SUMS_32(d) WGMMA_SUMS_16(d), WGMMA_EIGHT(d, 8)
#define WGMMA_SUMS_48(d) WGMMA_SUMS_32(d), WGMMA_EIGHT(d, 16)
#define WGMMA_SUMS_64(d) WGMMA_SUMS_48(d), WGMMA_EIGHT(d, 24)
#define WGMMA_SUMS_80(d) WGMMA_SUMS_64(d), WGMMA_EIGHT(d, 32)
#define WGMMA_SUMS_96(d) WGMMA_SUMS_80(d), WGMMA_EIGHT(d, 40)
#define WGMMA_SUMS_112(d) WGMMA_SUMS_96(d), WGMMA_EIGHT(d, 48)
#define WGMMA_SUMS_128(d) WGMMA_SUMS_112(d), WGMMA_EIGHT(d, 56)
#define WGMMA_SUMS_144(d) WGMMA_SUMS_128(d), WGMMA_EIGHT(d, 64)
#define WGMMA_SUMS_160(d) WGMMA_SUMS_144(d), WGMMA_EIGHT(d, 72)
#define WGMMA_SUMS_176(d) WGMMA_SUMS_160(d), WGMMA_EIGHT(d, 80)
#define WGMMA_SUMS_192(d) WGMMA_SUMS_176(d), WGMMA_EIGHT(d, 88)
#define WGMMA_SUMS_208(d) WGMMA_SUMS_192(d), WGMMA_EIGHT(d, 96)
#define WGMMA_SUMS_224(d) WGMMA_SUMS_208(d), WGMMA_EIGHT(d, 104)
#define WGMMA_SUMS_240(d) WGMMA_SUMS_224(d), WGMMA_EIGHT(d, 112)
#define WGMMA_SUMS_256(d) WGMMA_SUMS_240(d), WGMMA_EIGHT(d, 120)
// clang-format on
