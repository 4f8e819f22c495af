// The instruction sets that the kernels are compiled for. Include it before any header of Highway.
#pragma once

// Further x86 sets add only compile time. SVE's vectors have no size, so they cannot be kept in arrays.
#define HWY_DISABLED_TARGETS                                                                                \
  (~(HWY_BASELINE_TARGETS | HWY_SSE4 | HWY_AVX2 | HWY_AVX3 | HWY_NEON) | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | \
   HWY_SVE2_128)
