// Reductions. Their destination needs no alignment, and their scratch tensor is not used.
#pragma once

#include "lanes.h"

namespace farm_host {

// A device adds in a tree, whose error is far below a running float sum's. A double comes nearer to that.
template <class T>
struct Sum {
    std::conditional_t<is_floating<T>, double, int64_t> total = 0;

    void take(T value, size_t) { total += Wide<T>(value); }
    void store(const char* operation, const Span& dst, size_t at, bool) const { dst.element<T>(operation, at) = static_cast<T>(total); }
};

template <class T, bool LARGEST>
struct Extreme {
    Wide<T> best = 0;
    size_t where = SIZE_MAX;

    void take(Wide<T> value, size_t index)
    {
        if (where == SIZE_MAX || (best == best && (value != value || (LARGEST ? value > best : value < best)))) {
            best = value;
            where = index;
        }
    }

    // The index follows the value, as an unsigned integer in the bits of a T.
    void store(const char* operation, const Span& dst, size_t at, bool with_index) const
    {
        dst.element<T>(operation, at) = static_cast<T>(best);
        if (with_index) memcpy(static_cast<void*>(&dst.element<T>(operation, at + 1)), &where, sizeof(T));
    }
};

template <class T> using Largest = Extreme<T, true>;
template <class T> using Smallest = Extreme<T, false>;

template <class Fold, class T>
void reduce(const char* operation, const Span& dst, const AscendC::LocalTensor<T>& src, int64_t count, bool with_index)
{
    const T* values = src.span.template operand<T>(operation, count);
    Fold fold;
    for (int64_t index = 0; index < count; ++index) fold.take(values[index], index);
    if (count) fold.store(operation, dst, 0, with_index);
}

template <class Fold, class T>
void reduce(const char* operation, const Span& dst, Strided<T> src, Mask mask, int64_t repeats, bool with_index)
{
    Fold fold;
    mask.each(operation, sizeof(T), repeats, [&](size_t repeat, size_t lane) {
        fold.take(src.at(operation, repeat, lane), repeat * src.repeat_stride * DATA_BLOCK / sizeof(T) + lane);
    });
    if (repeats) fold.store(operation, dst, 0, with_index);
}

// One result for each of the `groups` equal parts of every repeat.
template <class Fold, class T>
void reduce_groups(const char* operation, const Span& dst, Strided<T> src, Mask mask, int64_t repeats, size_t groups,
                   size_t dst_stride, bool with_index)
{
    for (int64_t repeat = 0; repeat < repeats; ++repeat) {
        Fold folds[8];
        bool used[8] = {};
        mask.each(operation, sizeof(T), 1, [&](size_t, size_t lane) {
            size_t group = lane * sizeof(T) * groups / REPEAT;
            folds[group].take(src.at(operation, repeat, lane), lane);
            used[group] = true;
        });
        for (size_t group = 0; group < groups; ++group) {
            if (used[group]) folds[group].store(operation, dst, (repeat * dst_stride * groups + group) * (1 + with_index), with_index);
        }
    }
}

}  // namespace farm_host

#define FARM_TENSOR const LocalTensor<T>&
#define FARM_REDUCE(Name, Fold, INDEXED)                                                                             \
    template <class T, bool isSetMask = true>                                                                        \
    void Reduce##Name(FARM_TENSOR dst, FARM_TENSOR src, FARM_TENSOR, int32_t count, bool calIndex = false)           \
    { farm_host::reduce<farm_host::Fold<T>>("Reduce" #Name, dst.span, src, count, calIndex); }                       \
    template <class T>                                                                                               \
    void Reduce##Name(FARM_TENSOR dst, FARM_TENSOR src, FARM_TENSOR, farm_host::Mask mask, int32_t repeats,          \
                      int32_t srcRepStride, bool calIndex = false)                                                   \
    {                                                                                                                \
        farm_host::reduce<farm_host::Fold<T>>("Reduce" #Name, dst.span, farm_host::Strided(src, 1, srcRepStride), mask, \
                                              repeats, calIndex);                                                    \
    }                                                                                                                \
    template <class T>                                                                                               \
    void WholeReduce##Name(FARM_TENSOR dst, FARM_TENSOR src, farm_host::Mask mask, int32_t repeats, int32_t dstRepStride, \
                           int32_t srcBlkStride, int32_t srcRepStride, ReduceOrder order = ReduceOrder::ORDER_VALUE_INDEX) \
    {                                                                                                                \
        farm_host::reduce_groups<farm_host::Fold<T>>("WholeReduce" #Name, dst.span,                                  \
            farm_host::Strided(src, srcBlkStride, srcRepStride), mask, repeats, 1, dstRepStride,                     \
            INDEXED && order == ReduceOrder::ORDER_VALUE_INDEX);                                                     \
    }                                                                                                                \
    template <class T>                                                                                               \
    void BlockReduce##Name(FARM_TENSOR dst, FARM_TENSOR src, int32_t repeats, farm_host::Mask mask, int32_t dstRepStride, \
                           int32_t srcBlkStride, int32_t srcRepStride)                                               \
    {                                                                                                                \
        farm_host::reduce_groups<farm_host::Fold<T>>("BlockReduce" #Name, dst.span,                                  \
            farm_host::Strided(src, srcBlkStride, srcRepStride), mask, repeats, 8, dstRepStride, false);             \
    }

namespace AscendC {

enum class ReduceOrder { ORDER_VALUE_INDEX, ORDER_ONLY_VALUE = 2 };

FARM_REDUCE(Sum, Sum, false)
FARM_REDUCE(Max, Largest, true)
FARM_REDUCE(Min, Smallest, true)

}  // namespace AscendC

#undef FARM_TENSOR
#undef FARM_REDUCE
