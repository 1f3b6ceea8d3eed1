// Compare and Select. A selection mask holds one bit for each element, lowest bit first.
#pragma once

#include "lanes.h"

namespace AscendC {
enum class CMPMODE : uint8_t { LT, GT, EQ, LE, GE, NE };
enum class SELMODE : uint8_t { VSEL_CMPMASK_SPR, VSEL_TENSOR_SCALAR_MODE, VSEL_TENSOR_TENSOR_MODE };
}  // namespace AscendC

namespace farm_host {

// A step of 0 makes the second operand a scalar.
template <class T>
void compare(const Span& dst, const Span& src, const T* others, size_t step, AscendC::CMPMODE mode, size_t count)
{
    const T* values = src.operand<T>("Compare", count);
    uint8_t* bits = dst.operand<uint8_t>("Compare", (count + 7) / 8);
    for (size_t index = 0; index < count; ++index) {
        Wide<T> x = values[index], y = others[index * step];
        bool answers[] = {(x < y), (x > y), x == y, x <= y, x >= y, x != y};
        if (index % 8 == 0) bits[index / 8] = 0;
        bits[index / 8] |= answers[static_cast<int>(mode)] << index % 8;
    }
}

template <class T>
void choose(const Span& dst, const Span& mask, const Span& src, const T* others, size_t step, AscendC::SELMODE mode, size_t count)
{
    // In this mode every repeat uses the first repeat's bits.
    size_t period = mode == AscendC::SELMODE::VSEL_CMPMASK_SPR && count > REPEAT / sizeof(T) ? REPEAT / sizeof(T) : count;
    const uint8_t* bits = mask.operand<uint8_t>("Select", (period + 7) / 8);
    const T* values = src.operand<T>("Select", count);
    T* results = dst.operand<T>("Select", count);
    for (size_t index = 0; index < count; ++index) {
        results[index] = bits[index % period / 8] >> index % 8 & 1 ? values[index] : others[index * step];
    }
}

}  // namespace farm_host

namespace AscendC {

template <class T, class U>
void Compare(const LocalTensor<U>& dst, const LocalTensor<T>& src0, const LocalTensor<T>& src1, CMPMODE mode, uint32_t count)
{
    farm_host::compare<T>(dst.span, src0.span, src1.span.template operand<T>("Compare", count), 1, mode, count);
}

template <class T, class U>
void Compares(const LocalTensor<U>& dst, const LocalTensor<T>& src, farm_host::Same<T> scalar, CMPMODE mode, uint32_t count)
{
    farm_host::compare<T>(dst.span, src.span, &scalar, 0, mode, count);
}

template <class T, class U>
void CompareScalar(const LocalTensor<U>& dst, const LocalTensor<T>& src, farm_host::Same<T> scalar, CMPMODE mode, uint32_t count)
{
    Compares(dst, src, scalar, mode, count);
}

template <class T, class U>
void Select(const LocalTensor<T>& dst, const LocalTensor<U>& mask, const LocalTensor<T>& src0, const LocalTensor<T>& src1,
            SELMODE mode, uint32_t count)
{
    farm_host::choose<T>(dst.span, mask.span, src0.span, src1.span.template operand<T>("Select", count), 1, mode, count);
}

template <class T, class U>
void Select(const LocalTensor<T>& dst, const LocalTensor<U>& mask, const LocalTensor<T>& src, farm_host::Same<T> scalar,
            SELMODE mode, uint32_t count)
{
    farm_host::choose<T>(dst.span, mask.span, src.span, &scalar, 0, mode, count);
}

}  // namespace AscendC
