// Power, whose base or exponent may be a scalar.
#pragma once

#include "lanes.h"

namespace farm_host {

template <class T>
T power(T base, T exponent)
{
    if constexpr (is_floating<T>) {
        return __builtin_powf(base, exponent);
    } else {
        if (exponent < 0 && base != 1 && base != T(-1)) return 0;
        uint64_t result = 1, square = base;
        for (uint64_t left = exponent; left; left >>= 1, square *= square) result *= left & 1 ? square : 1;
        return static_cast<T>(result);
    }
}

}  // namespace farm_host

#define FARM_TENSOR const LocalTensor<T>&
#define FARM_POWER(Base, Exponent, sized, ...)                                                                          \
    template <class T, bool isReuseSource = false> void Power(FARM_TENSOR dst, Base x, Exponent y, uint32_t count)      \
    { farm_host::map("Power", count, __VA_ARGS__); }                                                                    \
    template <class T, bool isReuseSource = false> void Power(FARM_TENSOR dst, Base x, Exponent y)                      \
    { Power(dst, x, y, sized.GetSize()); }                                                                              \
    template <class T, bool isReuseSource = false>                                                                      \
    void Power(FARM_TENSOR dst, Base x, Exponent y, const LocalTensor<uint8_t>&, uint32_t count) { Power(dst, x, y, count); } \
    template <class T, bool isReuseSource = false>                                                                      \
    void Power(FARM_TENSOR dst, Base x, Exponent y, const LocalTensor<uint8_t>&) { Power(dst, x, y); }

namespace AscendC {
FARM_POWER(FARM_TENSOR, FARM_TENSOR, x, farm_host::power<T>, dst, x, y)
FARM_POWER(FARM_TENSOR, farm_host::Same<T>, x, [y](T base) { return farm_host::power(base, y); }, dst, x)
FARM_POWER(farm_host::Same<T>, FARM_TENSOR, y, [x](T exponent) { return farm_host::power(x, exponent); }, dst, y)
}  // namespace AscendC

#undef FARM_POWER
#undef FARM_TENSOR
