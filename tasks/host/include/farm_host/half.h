// half and bfloat16_t in software, so that results are the same with every compiler and CPU.
#pragma once

#include "core.h"

namespace farm_host {

template <class To, class From>
constexpr To bits_as(From value)
{
#if defined(__clang__) || __GNUC__ >= 11
    return __builtin_bit_cast(To, value);
#else
    // Not a constant expression, so an older g++ refuses a constexpr half.
    To result{};
    memcpy(static_cast<void*>(&result), &value, sizeof result);
    return result;
#endif
}

// In the order of AscendC::RoundMode.
enum class Rounding { none, even, floor, ceil, away, zero, odd };

inline double round_to_integer(double value, Rounding mode)
{
    switch (mode) {
        case Rounding::floor: return __builtin_floor(value);
        case Rounding::ceil: return __builtin_ceil(value);
        case Rounding::away: return __builtin_round(value);
        case Rounding::zero: return __builtin_trunc(value);
        case Rounding::odd: {
            double below = __builtin_floor(value);
            return below == value || __builtin_fmod(below, 2) != 0 ? below : below + 1;
        }
        default: return __builtin_rint(value);
    }
}

template <int FRACTION, int BIAS>
constexpr uint32_t encode_float(double value, Rounding mode)
{
    constexpr uint32_t infinity = (2u * BIAS + 1) << FRACTION;
    uint64_t raw = bits_as<uint64_t>(value);
    bool negative = raw >> 63;
    uint32_t sign = negative ? (2u * BIAS + 2) << FRACTION : 0;
    int exponent = static_cast<int>(raw >> 52 & 0x7ff) - 1023;
    uint64_t digits = raw & ((1ull << 52) - 1);
    if (exponent == 1024) return sign | infinity | (digits ? 1u << (FRACTION - 1) : 0);
    if (exponent > -1023) digits |= 1ull << 52;

    int subnormal = exponent < 1 - BIAS ? 1 - BIAS - exponent : 0;
    int shift = 52 - FRACTION + subnormal < 60 ? 52 - FRACTION + subnormal : 60;
    uint64_t kept = digits >> shift, lost = digits & ((1ull << shift) - 1), tie = 1ull << (shift - 1);
    bool outward = mode == (negative ? Rounding::floor : Rounding::ceil);
    bool nearest = mode == Rounding::none || mode == Rounding::even || mode == Rounding::away;
    if (nearest) kept += lost > tie || (lost == tie && (mode == Rounding::away || (kept & 1)));
    else if (outward) kept += lost != 0;
    else if (mode == Rounding::odd) kept |= lost != 0;
    // The leading one of `kept` carries into the exponent field.
    uint64_t magnitude = kept + (subnormal ? 0 : static_cast<uint64_t>(exponent + BIAS - 1) << FRACTION);
    if (magnitude >= infinity) magnitude = nearest || outward ? infinity : infinity - 1;
    return sign | static_cast<uint32_t>(magnitude);
}

template <int FRACTION, int BIAS>
struct Float16 {
    uint16_t bits;

    Float16() = default;
    template <class T, std::enable_if_t<std::is_arithmetic_v<T>, int> = 0>
    constexpr Float16(T value) : Float16(static_cast<double>(value), Rounding::even) {}
    constexpr Float16(double value, Rounding mode)
        : bits(static_cast<uint16_t>(encode_float<FRACTION, BIAS>(value, mode))) {}

    constexpr operator float() const
    {
        if constexpr (BIAS == 127) return bits_as<float>(static_cast<uint32_t>(bits) << 16);
        uint32_t magnitude = bits & 0x7fffu;
        float value = magnitude < 0x400 ? static_cast<float>(magnitude) * 0x1p-24f
            : bits_as<float>((magnitude << 13) + ((magnitude < 0x7c00 ? 112u : 224u) << 23));
        return bits >> 15 ? -value : value;
    }

    Float16& operator+=(float other) { return *this = float(*this) + other; }
    Float16& operator-=(float other) { return *this = float(*this) - other; }
    Float16& operator*=(float other) { return *this = float(*this) * other; }
    Float16& operator/=(float other) { return *this = float(*this) / other; }
};

template <class T> constexpr bool is_float16 = false;
template <int FRACTION, int BIAS> constexpr bool is_float16<Float16<FRACTION, BIAS>> = true;
template <class T> constexpr bool is_floating = is_float16<T> || std::is_floating_point_v<T>;

// The type in which an operation on T is computed, before it is rounded or wrapped back to T.
template <class T>
using Wide = std::conditional_t<is_float16<T>, float, std::conditional_t<std::is_integral_v<T> && sizeof(T) < 8, int64_t, T>>;

}  // namespace farm_host

using half = farm_host::Float16<10, 15>;
using bfloat16_t = farm_host::Float16<7, 127>;
