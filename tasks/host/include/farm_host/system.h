// Block numbers, kernel attributes, printing and assertions.
#pragma once

#include "tensors.h"

enum KernelMetaType {
    KERNEL_TYPE_AIV_ONLY, KERNEL_TYPE_AIC_ONLY, KERNEL_TYPE_MIX_AIV_1_0, KERNEL_TYPE_MIX_AIC_1_0, KERNEL_TYPE_MIX_AIC_1_1,
    KERNEL_TYPE_MIX_AIC_1_2, KERNEL_TYPE_AICORE, KERNEL_TYPE_VECTORCORE, KERNEL_TYPE_MIX_AICORE, KERNEL_TYPE_MIX_VECTOR_CORE
};

#define KERNEL_TASK_TYPE_DEFAULT(type) static_cast<void>(type)
#define KERNEL_TASK_TYPE(key, type) static_cast<void>(type)
#define ASCEND_IS_AIV constexpr(true)
#define ASCEND_IS_AIC constexpr(false)
#define ascendc_assert(condition, ...) \
    ((condition) ? void() : ::farm_host::fail("%s:%d: assertion failed: %s", __FILE__, __LINE__, #condition))
#define ASCENDC_ASSERT(condition, ...) ascendc_assert(condition)
#ifndef ASSERT
#define ASSERT(condition) ascendc_assert(condition)
#endif
#ifndef likely
#define likely(condition) __builtin_expect(!!(condition), 1)
#endif
#ifndef unlikely
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#endif

// CANN's operator build generates these from the operator's tiling function.
#ifndef GET_TILING_DATA
#define GET_TILING_DATA(...) \
    static_assert(false, "GET_TILING_DATA is outside the host subset: pass the tiling struct, or its fields, as kernel arguments")
#endif
#ifndef TILING_KEY_IS
#define TILING_KEY_IS(...) \
    ([] { static_assert(false, "TILING_KEY_IS is outside the host subset: pass the key as a kernel argument, and compare that"); return false; }())
#endif

namespace farm_host {
template <class T>
auto printable(T value)
{
    if constexpr (is_float16<T>) return static_cast<double>(value);
    else return value;
}
}  // namespace farm_host

namespace AscendC {

constexpr int32_t AIC = 1, AIV = 2;
constexpr uint16_t ONE_BLK_SIZE = 32, ONE_REPEAT_BYTE_SIZE = 256;
constexpr uint8_t DEFAULT_BLK_STRIDE = 1, DEFAULT_REPEAT_STRIDE = 8, MAX_REPEAT_TIMES = 255;
constexpr uint32_t TOTAL_UB_SIZE = FARM_HOST_UB_BYTES;

inline int64_t GetBlockIdx() { return block_idx; }
inline int64_t GetBlockNum() { return block_num; }
inline int64_t GetSubBlockIdx() { return 0; }
inline int64_t GetSubBlockNum() { return 1; }
inline int64_t GetTaskRation() { return 1; }
inline int64_t GetTaskRatio() { return 1; }
constexpr int16_t GetDataBlockSizeInBytes() { return ONE_BLK_SIZE; }
inline void InitSocState() { farm_host::core.atomic = farm_host::Atomic::none; }
// No system workspace comes first, as in CANN's own CPU mode.
inline uint8_t* GetUserWorkspace(uint8_t* workspace) { return workspace; }
inline void SetMaskNorm() {}
inline void ResetMask() {}
[[noreturn]] inline void Trap() { farm_host::fail("Trap was called"); }

constexpr uint32_t DivCeil(uint32_t value, uint32_t divisor) { return (value + divisor - 1) / divisor; }
constexpr int32_t CeilDivision(int32_t value, int32_t divisor) { return divisor ? (value + divisor - 1) / divisor : 0; }
constexpr uint32_t Ceil(uint32_t value, uint32_t divisor) { return DivCeil(value, divisor); }
constexpr uint32_t AlignUp(uint32_t value, uint32_t unit) { return DivCeil(value, unit) * unit; }

template <class T, class U> using IsSameType = std::is_same<T, U>;
template <bool condition, class T, class U> using Conditional = std::conditional<condition, T, U>;

namespace Std {
using std::conditional, std::conditional_t, std::enable_if, std::enable_if_t, std::is_same, std::is_same_v;
template <class T> constexpr T min(T x, T y) { return y < x ? y : x; }
template <class T> constexpr T max(T x, T y) { return x < y ? y : x; }
}  // namespace Std

enum class CacheLine { SINGLE_CACHE_LINE, ENTIRE_DATA_CACHE };
enum class DcciDst { CACHELINE_ALL, CACHELINE_UB, CACHELINE_OUT, CACHELINE_ATOMIC };
template <class T, CacheLine, DcciDst = DcciDst::CACHELINE_ALL>
void DataCacheCleanAndInvalid(const GlobalTensor<T>&) {}

template <class... Values>
int printf(const char* format, Values... values)
{
    // The spare argument keeps -Wformat-security quiet when there are no others.
    int written = ::printf(format, farm_host::printable(values)..., 0);
    fflush(stdout);
    return written;
}

template <class... Values>
void PRINTF(const char* format, Values... values) { AscendC::printf(format, values...); }

template <class Tensor>
void DumpTensor(const Tensor& tensor, uint32_t label, uint32_t count)
{
    ::printf("DumpTensor: desc=%u, block=%d\n[", label, static_cast<int>(block_idx));
    for (uint32_t index = 0; index < count; ++index) ::printf(index ? ", %.10g" : "%.10g", static_cast<double>(tensor.GetValue(index)));
    AscendC::printf("]\n");
}

}  // namespace AscendC

constexpr int32_t g_coreType = AscendC::AIV;
