// The two ways in which a vector operation walks its operands: the first `count` elements, or masked repeats.
#pragma once

#include "tensors.h"

namespace AscendC {

struct UnaryRepeatParams {
    uint16_t dstBlkStride = 1, srcBlkStride = 1;
    uint8_t dstRepStride = 8, srcRepStride = 8;

    UnaryRepeatParams() = default;
    UnaryRepeatParams(uint16_t dstBlock, uint16_t srcBlock, uint8_t dstRepeat, uint8_t srcRepeat)
        : dstBlkStride(dstBlock), srcBlkStride(srcBlock), dstRepStride(dstRepeat), srcRepStride(srcRepeat) {}
};

struct BinaryRepeatParams {
    uint8_t dstBlkStride = 1, src0BlkStride = 1, src1BlkStride = 1;
    uint8_t dstRepStride = 8, src0RepStride = 8, src1RepStride = 8;

    BinaryRepeatParams() = default;
    BinaryRepeatParams(uint8_t dstBlock, uint8_t src0Block, uint8_t src1Block, uint8_t dstRepeat, uint8_t src0Repeat, uint8_t src1Repeat)
        : dstBlkStride(dstBlock), src0BlkStride(src0Block), src1BlkStride(src1Block),
          dstRepStride(dstRepeat), src0RepStride(src0Repeat), src1RepStride(src1Repeat) {}
};

}  // namespace AscendC

namespace farm_host {

constexpr size_t REPEAT = 256;

// A parameter that takes no part in deduction.
template <class T> using Same = typename std::enable_if<true, T>::type;

// The lanes of a repeat that take part: the first so many, or one bit each.
class Mask {
public:
    template <class N, std::enable_if_t<std::is_integral_v<N>, int> = 0>
    Mask(N count) : count_(static_cast<uint64_t>(count)) {}
    Mask(const uint64_t* bits) : bits_(bits) {}

    template <class Visit>
    void each(const char* operation, size_t element_size, int64_t repeats, Visit visit) const
    {
        size_t lanes = REPEAT / (element_size < 2 ? 2 : element_size);
        if (count_ > lanes) fail("%s: the mask is %lld, but a repeat has %zu elements", operation, (long long)count_, lanes);
        for (int64_t repeat = 0; repeat < repeats; ++repeat) {
            for (size_t lane = 0; lane < lanes; ++lane) {
                if (bits_ ? bits_[lane / 64] >> lane % 64 & 1 : lane < count_) visit(static_cast<size_t>(repeat), lane);
            }
        }
    }

private:
    uint64_t count_ = 0;
    const uint64_t* bits_ = nullptr;
};

template <class T>
struct Strided {
    const AscendC::LocalTensor<T>& tensor;
    size_t block_stride, repeat_stride;

    Strided(const AscendC::LocalTensor<T>& given, size_t block, size_t repeat) : tensor(given), block_stride(block), repeat_stride(repeat) {}

    T& at(const char* operation, size_t repeat, size_t lane) const
    {
        size_t byte = lane * sizeof(T);
        size_t block = repeat * repeat_stride + byte / DATA_BLOCK * block_stride;
        return *tensor.span.template operand<T>(operation, 1, block * DATA_BLOCK + byte % DATA_BLOCK);
    }
};

template <class Compute, class T, class... S>
void map_pointers(int64_t count, Compute compute, T* dst, const S*... sources)
{
    for (int64_t index = 0; index < count; ++index) dst[index] = static_cast<T>(compute(Wide<S>(sources[index])...));
}

template <class Compute, class T, class... S>
void map(const char* operation, int64_t count, Compute compute, const AscendC::LocalTensor<T>& dst,
         const AscendC::LocalTensor<S>&... sources)
{
    map_pointers(count, compute, dst.span.template operand<T>(operation, count), sources.span.template operand<S>(operation, count)...);
}

template <class Compute, class T, class... S>
void map(const char* operation, Mask mask, int64_t repeats, Compute compute, Strided<T> dst, Strided<S>... sources)
{
    size_t widest = sizeof(T);
    ((widest = sizeof(S) > widest ? sizeof(S) : widest), ...);
    mask.each(operation, widest, repeats, [&](size_t repeat, size_t lane) {
        dst.at(operation, repeat, lane) = static_cast<T>(compute(Wide<S>(sources.at(operation, repeat, lane))...));
    });
}

// A NaN in either operand gives NaN.
template <class T> T larger(T x, T y) { return x > y || x != x ? x : y; }
template <class T> T smaller(T x, T y) { return x < y || x != x ? x : y; }

}  // namespace farm_host
