// The state of the block that is running, and how its faults are reported.
// These headers keep to C's library where they can: <string> and <vector> alone would treble a kernel's compile time.
#pragma once

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cstddef>
#include <cstdint>
#include <exception>
#include <type_traits>

inline thread_local int64_t block_idx = 0;
inline thread_local int64_t block_num = 1;

namespace farm_host {

constexpr size_t DATA_BLOCK = 32;
// All ones is NaN in every floating type, so a result that depends on unset memory shows it.
constexpr int UNSET = 0xff;

constexpr size_t whole_blocks(size_t bytes) { return (bytes + DATA_BLOCK - 1) / DATA_BLOCK * DATA_BLOCK; }

enum class Atomic { none, add, max, min };

struct Core {
    const char* kernel = nullptr;
    Atomic atomic = Atomic::none;
    void* pipe = nullptr;
    uint64_t padding = UINT64_MAX;
    size_t allocated = 0;
};

inline thread_local Core core;

struct KernelFault : std::exception {
    char message[640];
    const char* what() const noexcept override { return message; }
};

[[noreturn]] __attribute__((format(printf, 1, 2), cold, noinline)) inline void fail(const char* format, ...)
{
    KernelFault fault;
    int used = snprintf(fault.message, 256, "kernel %.200s, block %d: ", core.kernel ? core.kernel : "(not launched)",
                        static_cast<int>(block_idx));
    va_list values;
    va_start(values, format);
    vsnprintf(fault.message + used, sizeof fault.message - used, format, values);
    va_end(values);
    throw fault;
}

class Guard {
public:
    explicit Guard(bool& lock) : lock_(lock) { while (__atomic_test_and_set(&lock_, __ATOMIC_ACQUIRE)) {} }
    Guard(const Guard&) = delete;
    ~Guard() { __atomic_clear(&lock_, __ATOMIC_RELEASE); }

private:
    bool& lock_;
};

}  // namespace farm_host
