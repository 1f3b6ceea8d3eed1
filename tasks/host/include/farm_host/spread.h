// Brcb and Copy within the unified buffer, and filling global memory.
#pragma once

#include "lanes.h"

namespace AscendC {

struct BrcbRepeatParams {
    uint16_t dstBlkStride = 1, dstRepStride = 8;

    BrcbRepeatParams() = default;
    BrcbRepeatParams(uint16_t block, uint16_t repeat) : dstBlkStride(block), dstRepStride(repeat) {}
};

struct CopyRepeatParams {
    uint16_t dstStride = 0, srcStride = 0, dstRepeatSize = 8, srcRepeatSize = 8;

    CopyRepeatParams() = default;
    CopyRepeatParams(uint16_t dstBlock, uint16_t srcBlock, uint16_t dstRepeat, uint16_t srcRepeat)
        : dstStride(dstBlock), srcStride(srcBlock), dstRepeatSize(dstRepeat), srcRepeatSize(srcRepeat) {}
};

// A repeat takes eight elements, and fills a block with each.
template <class T>
void Brcb(const LocalTensor<T>& dst, const LocalTensor<T>& src, uint8_t repeats, const BrcbRepeatParams& strides)
{
    static_assert(sizeof(T) == 2 || sizeof(T) == 4, "Brcb takes elements of 16 or 32 bits");
    constexpr size_t per_block = farm_host::DATA_BLOCK / sizeof(T);
    const T* values = src.span.template operand<T>("Brcb", repeats * 8);
    farm_host::Strided to(dst, strides.dstBlkStride, strides.dstRepStride);
    farm_host::Mask(8 * per_block).each("Brcb", sizeof(T), repeats, [&](size_t repeat, size_t lane) {
        to.at("Brcb", repeat, lane) = values[repeat * 8 + lane / per_block];
    });
}

template <class T, bool isSetMask = true>
void Copy(const LocalTensor<T>& dst, const LocalTensor<T>& src, farm_host::Mask mask, uint8_t repeats,
          const CopyRepeatParams& strides)
{
    static_assert(isSetMask, "SetVectorMask is outside the host subset: pass the mask");
    farm_host::Strided to(dst, strides.dstStride, strides.dstRepeatSize), from(src, strides.srcStride, strides.srcRepeatSize);
    mask.each("Copy", sizeof(T), repeats, [&](size_t repeat, size_t lane) { to.at("Copy", repeat, lane) = from.at("Copy", repeat, lane); });
}

template <class T, bool isSetMask = true>
void Copy(const LocalTensor<T>& dst, const LocalTensor<T>& src, uint32_t count)
{
    memmove(dst.span.template operand<T>("Copy", count), src.span.template operand<T>("Copy", count), count * sizeof(T));
}

}  // namespace AscendC

namespace farm_host {

template <class T>
void fill_global(const char* operation, const AscendC::GlobalTensor<T>& tensor, uint64_t count, T value)
{
    size_t bytes = count > SIZE_MAX / sizeof(T) ? SIZE_MAX : count * sizeof(T);
    tensor.window.reach(operation, 0, bytes);
    for (uint64_t index = 0; index < count; ++index) *tensor.GetPhyAddr(index) = value;
}

}  // namespace farm_host

namespace AscendC {

template <class T>
void InitOutput(GlobalTensor<T> tensor, uint32_t count, farm_host::Same<T> value = 0)
{
    farm_host::fill_global("InitOutput", tensor, count, value);
}

template <class T>
void InitGlobalMemory(GlobalTensor<T>& tensor, uint64_t count, farm_host::Same<T> value)
{
    farm_host::fill_global("InitGlobalMemory", tensor, count, value);
}

}  // namespace AscendC
