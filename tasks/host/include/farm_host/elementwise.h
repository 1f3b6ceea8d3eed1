// Unary, binary and scalar operations. In each formula x and y are the operands, and `old` is the destination.
#pragma once

#include "lanes.h"

#define FARM_ANY
#define FARM_FLOATING static_assert(farm_host::is_floating<T>, "this operation takes half or float");
#define FARM_INTEGER static_assert(std::is_integral_v<T>, "this operation takes integers");
#define FARM_TEMPLATE template <class T, bool isSetMask = true>
#define FARM_MASKED static_assert(isSetMask, "SetVectorMask is outside the host subset: pass the mask");
#define FARM_TENSOR const LocalTensor<T>&
#define FARM_REPEATS farm_host::Mask mask, uint8_t repeats
#define FARM_STRIDED(tensor) farm_host::Strided(tensor, strides.tensor##BlkStride, strides.tensor##RepStride)
#define FARM_FORMULA(formula, ...) [&]([[maybe_unused]] farm_host::Wide<T> old, __VA_ARGS__) { return formula; }

#define FARM_UNARY(Name, TYPES, formula)                                                                          \
    FARM_TEMPLATE void Name(FARM_TENSOR dst, FARM_TENSOR src, int32_t count)                                      \
    { TYPES farm_host::map(#Name, count, [](auto x) { return formula; }, dst, src); }                             \
    FARM_TEMPLATE void Name(FARM_TENSOR dst, FARM_TENSOR src, FARM_REPEATS, const UnaryRepeatParams& strides)     \
    { TYPES FARM_MASKED farm_host::map(#Name, mask, repeats, [](auto x) { return formula; }, FARM_STRIDED(dst), FARM_STRIDED(src)); }

#define FARM_BINARY(Name, TYPES, formula)                                                                         \
    FARM_TEMPLATE void Name(FARM_TENSOR dst, FARM_TENSOR src0, FARM_TENSOR src1, int32_t count)                   \
    { TYPES farm_host::map(#Name, count, FARM_FORMULA(formula, auto x, auto y), dst, dst, src0, src1); }          \
    FARM_TEMPLATE void Name(FARM_TENSOR dst, FARM_TENSOR src0, FARM_TENSOR src1, FARM_REPEATS,                    \
                            const BinaryRepeatParams& strides)                                                    \
    {                                                                                                             \
        TYPES FARM_MASKED farm_host::map(#Name, mask, repeats, FARM_FORMULA(formula, auto x, auto y), FARM_STRIDED(dst), \
                                         FARM_STRIDED(dst), FARM_STRIDED(src0), FARM_STRIDED(src1));              \
    }

#define FARM_SCALAR(Name, TYPES, formula)                                                                         \
    FARM_TEMPLATE void Name(FARM_TENSOR dst, FARM_TENSOR src, farm_host::Same<T> scalar, int32_t count)           \
    {                                                                                                             \
        TYPES farm_host::Wide<T> y = scalar;                                                                      \
        farm_host::map(#Name, count, FARM_FORMULA(formula, auto x), dst, dst, src);                               \
    }                                                                                                             \
    FARM_TEMPLATE void Name(FARM_TENSOR dst, FARM_TENSOR src, farm_host::Same<T> scalar, FARM_REPEATS,            \
                            const UnaryRepeatParams& strides)                                                     \
    {                                                                                                             \
        TYPES FARM_MASKED farm_host::Wide<T> y = scalar;                                                          \
        farm_host::map(#Name, mask, repeats, FARM_FORMULA(formula, auto x), FARM_STRIDED(dst), FARM_STRIDED(dst), \
                       FARM_STRIDED(src));                                                                        \
    }

// The math library's functions, which may be given scratch space and may leave the count out.
#define FARM_MATH(Name, formula)                                                                                  \
    template <class T, bool isReuseSource = false> void Name(FARM_TENSOR dst, FARM_TENSOR src, uint32_t count)    \
    { FARM_FLOATING farm_host::map(#Name, count, [](float x) { return formula; }, dst, src); }                    \
    template <class T, bool isReuseSource = false> void Name(FARM_TENSOR dst, FARM_TENSOR src)                    \
    { Name(dst, src, src.GetSize()); }                                                                            \
    template <class T, bool isReuseSource = false>                                                                \
    void Name(FARM_TENSOR dst, FARM_TENSOR src, const LocalTensor<uint8_t>&, uint32_t count) { Name(dst, src, count); } \
    template <class T, bool isReuseSource = false>                                                                \
    void Name(FARM_TENSOR dst, FARM_TENSOR src, const LocalTensor<uint8_t>&) { Name(dst, src); }

namespace AscendC {

FARM_UNARY(Abs, FARM_ANY, x > 0 ? x : 0 - x)
FARM_UNARY(Relu, FARM_ANY, x < 0 ? 0 : x)
FARM_UNARY(Not, FARM_INTEGER, ~x)
FARM_UNARY(Exp, FARM_FLOATING, __builtin_expf(x))
FARM_UNARY(Ln, FARM_FLOATING, __builtin_logf(x))
FARM_UNARY(Sqrt, FARM_FLOATING, __builtin_sqrtf(x))
FARM_UNARY(Rsqrt, FARM_FLOATING, 1 / __builtin_sqrtf(x))
FARM_UNARY(Reciprocal, FARM_FLOATING, 1 / x)

FARM_BINARY(Add, FARM_ANY, x + y)
FARM_BINARY(Sub, FARM_ANY, x - y)
FARM_BINARY(Mul, FARM_ANY, x * y)
FARM_BINARY(Div, FARM_FLOATING, x / y)
FARM_BINARY(Max, FARM_ANY, farm_host::larger(x, y))
FARM_BINARY(Min, FARM_ANY, farm_host::smaller(x, y))
FARM_BINARY(And, FARM_INTEGER, x & y)
FARM_BINARY(Or, FARM_INTEGER, x | y)
FARM_BINARY(AddRelu, FARM_ANY, x + y < 0 ? 0 : x + y)
FARM_BINARY(SubRelu, FARM_ANY, x - y < 0 ? 0 : x - y)
FARM_BINARY(MulAddDst, FARM_FLOATING, x * y + old)
FARM_BINARY(FusedMulAdd, FARM_FLOATING, x * old + y)

FARM_SCALAR(Adds, FARM_ANY, x + y)
FARM_SCALAR(Subs, FARM_ANY, x - y)
FARM_SCALAR(Muls, FARM_ANY, x * y)
FARM_SCALAR(Divs, FARM_FLOATING, x / y)
FARM_SCALAR(Maxs, FARM_ANY, farm_host::larger(x, y))
FARM_SCALAR(Mins, FARM_ANY, farm_host::smaller(x, y))
FARM_SCALAR(LeakyRelu, FARM_FLOATING, x < 0 ? x * y : x)
FARM_SCALAR(ShiftLeft, FARM_INTEGER, static_cast<uint64_t>(x) << (y & 63))
FARM_SCALAR(ShiftRight, FARM_INTEGER, x >> (y & 63))

FARM_MATH(Tanh, __builtin_tanhf(x))
FARM_MATH(Sigmoid, 1 / (1 + __builtin_expf(-x)))
FARM_MATH(Silu, x / (1 + __builtin_expf(-x)))
FARM_MATH(Gelu, 0.5f * x * (1 + __builtin_tanhf(0.7978845608f * (x + 0.044715f * x * x * x))))
FARM_MATH(Erf, __builtin_erff(x))
FARM_MATH(Sin, __builtin_sinf(x))
FARM_MATH(Cos, __builtin_cosf(x))
FARM_MATH(Log, __builtin_logf(x))
FARM_MATH(Floor, __builtin_floorf(x))
FARM_MATH(Ceil, __builtin_ceilf(x))
FARM_MATH(Round, __builtin_rintf(x))
FARM_MATH(Sign, static_cast<float>((x > 0) - (x < 0)))

template <class T, class U>
void Axpy(FARM_TENSOR dst, const LocalTensor<U>& src, farm_host::Same<U> scalar, int32_t count)
{
    FARM_FLOATING farm_host::map("Axpy", count, FARM_FORMULA(x * scalar + old, float x), dst, dst, src);
}

FARM_TEMPLATE void Duplicate(FARM_TENSOR dst, farm_host::Same<T> value, int32_t count)
{
    farm_host::map("Duplicate", count, [=] { return value; }, dst);
}

FARM_TEMPLATE void Duplicate(FARM_TENSOR dst, farm_host::Same<T> value, FARM_REPEATS, uint16_t blockStride, uint8_t repeatStride)
{
    FARM_MASKED farm_host::map("Duplicate", mask, repeats, [=] { return value; }, farm_host::Strided(dst, blockStride, repeatStride));
}

template <class T>
void CreateVecIndex(FARM_TENSOR dst, farm_host::Same<T> first, uint32_t count)
{
    farm_host::Wide<T> next = first;
    farm_host::map("CreateVecIndex", count, [&] { return next++; }, dst);
}

// Offsets count bytes.
template <class T>
void Gather(FARM_TENSOR dst, FARM_TENSOR src, const LocalTensor<uint32_t>& offsets, uint32_t base, uint32_t count)
{
    auto fetch = [&](int64_t offset) { return src.span.template element<T>("Gather", (base + offset) / sizeof(T)); };
    farm_host::map("Gather", count, fetch, dst, offsets);
}

}  // namespace AscendC

#undef FARM_ANY
#undef FARM_FLOATING
#undef FARM_INTEGER
#undef FARM_TEMPLATE
#undef FARM_MASKED
#undef FARM_TENSOR
#undef FARM_REPEATS
#undef FARM_STRIDED
#undef FARM_FORMULA
#undef FARM_UNARY
#undef FARM_BINARY
#undef FARM_SCALAR
#undef FARM_MATH
