// LocalTensor and GlobalTensor. Every access goes through a check of its bounds.
#pragma once

#include "half.h"
#include "regions.h"

// The unified buffer of a 910B.
#ifndef FARM_HOST_UB_BYTES
#define FARM_HOST_UB_BYTES (192 * 1024)
#endif

namespace farm_host {

inline uint8_t* unified_buffer(size_t address, size_t bytes)
{
    constexpr size_t capacity = FARM_HOST_UB_BYTES;
    if (address > capacity || bytes > capacity - address) {
        fail("local buffer overrun: %zu bytes at offset %zu do not fit the unified buffer of %zu bytes. Use smaller tiles, "
             "or define FARM_HOST_UB_BYTES for a chip with more", bytes, address, capacity);
    }
    // On the heap: static thread-local storage of this size would be reserved in every thread of the process.
    struct Memory {
        uint8_t* bytes;
        Memory() : bytes(static_cast<uint8_t*>(aligned_alloc(DATA_BLOCK, whole_blocks(capacity))))
        {
            if (!bytes) fail("out of memory");
            memset(bytes, UNSET, capacity);
        }
        ~Memory() { free(bytes); }
    };
    static thread_local Memory memory;
    return memory.bytes + address;
}

// The bytes of the unified buffer that a LocalTensor may touch.
struct Span {
    uint8_t* data = nullptr;
    size_t bytes = 0;

    void require(const char* operation, size_t offset, size_t count, size_t size) const
    {
        if (!data) fail("%s: the local tensor has no buffer. Get it from AllocTensor, DeQue or Get", operation);
        if (offset > bytes || count > (bytes - offset) / size) {
            fail("local buffer overrun in %s: %lld x %zu bytes at offset %lld, but the tensor has %zu bytes", operation,
                 (long long)count, size, (long long)offset, bytes);
        }
    }

    void require_aligned(const char* operation) const
    {
        if (size_t off = reinterpret_cast<uintptr_t>(data) % DATA_BLOCK) {
            fail("%s: a local tensor starts %zu bytes past a 32-byte boundary, and must start on one", operation, off);
        }
    }

    // An operand of a vector or copy instruction.
    template <class T>
    T* operand(const char* operation, size_t count, size_t offset = 0) const
    {
        require(operation, offset, count, sizeof(T));
        require_aligned(operation);
        return reinterpret_cast<T*>(data + offset);
    }

    template <class T>
    T& element(const char* operation, size_t index) const
    {
        require(operation, index * sizeof(T), 1, sizeof(T));
        return reinterpret_cast<T*>(data)[index];
    }
};

// Where a GlobalTensor points, and the memory around it. The size given to SetGlobalBuffer limits nothing on a device.
struct Window {
    uint8_t* data = nullptr;
    Region region;

    // How many of the bytes exist. A read may run past the end by less than `slack`.
    size_t reach(const char* operation, size_t offset, size_t bytes, size_t slack = 1) const
    {
        if (!data) fail("%s: the global tensor is null. Call SetGlobalBuffer with a tensor's address", operation);
        uintptr_t at = reinterpret_cast<uintptr_t>(data) + offset;
        if (bytes && (at < region.begin || at >= region.end || (bytes > region.end - at && bytes - (region.end - at) >= slack))) {
            fail("global memory overrun in %s: %zu bytes at offset %lld of %s, which has %zu bytes", operation, bytes,
                 (long long)(at - region.begin), region.name, size_t(region.end - region.begin));
        }
        return bytes < region.end - at ? bytes : region.end - at;
    }
};

}  // namespace farm_host

namespace AscendC {

enum class TPosition { GM, VECIN, VECOUT, VECCALC, LCM = VECCALC, MAX };
using QuePosition = TPosition;
enum class Hardware { GM, UB };
enum class CacheMode { CACHE_MODE_DISABLE, CACHE_MODE_NORMAL };

template <class T>
class LocalTensor {
public:
    using PrimType = T;
    farm_host::Span span;

    LocalTensor() = default;
    explicit LocalTensor(farm_host::Span given) : span(given) {}
    LocalTensor(TPosition, uint32_t address, uint32_t count)
    {
        span.bytes = farm_host::whole_blocks(count * sizeof(T));
        span.data = farm_host::unified_buffer(address, span.bytes);
    }

    T GetValue(uint32_t index) const { return span.element<T>("GetValue", index); }
    template <class U>
    void SetValue(uint32_t index, U value) const { span.element<T>("SetValue", index) = static_cast<T>(value); }
    T& operator()(uint32_t index) const { return span.element<T>("operator()", index); }

    LocalTensor operator[](uint32_t offset) const
    {
        span.require("operator[]", offset * sizeof(T), 0, sizeof(T));
        return LocalTensor(farm_host::Span{span.data + offset * sizeof(T), span.bytes - offset * sizeof(T)});
    }

    template <class U>
    LocalTensor<U> ReinterpretCast() const { return LocalTensor<U>(span); }
    uint32_t GetSize() const { return static_cast<uint32_t>(size_ ? size_ : span.bytes / sizeof(T)); }
    uint32_t GetLength() const { return GetSize() * sizeof(T); }
    void SetSize(uint32_t count) { span.require("SetSize", 0, size_ = count, sizeof(T)); }
    uint64_t GetPhyAddr(uint32_t offset = 0) const { return reinterpret_cast<uintptr_t>(span.data) + offset * sizeof(T); }

private:
    size_t size_ = 0;
};

template <class T>
class GlobalTensor {
public:
    using PrimType = T;
    farm_host::Window window;

    void SetGlobalBuffer(T* buffer, uint64_t count = 0)
    {
        window = {reinterpret_cast<uint8_t*>(const_cast<std::remove_cv_t<T>*>(buffer)), farm_host::region_of(buffer)};
        size_ = count;
    }

    T GetValue(uint64_t index) const { return element("GetValue", index); }
    void SetValue(uint64_t index, T value) const { element("SetValue", index) = value; }
    T& operator()(uint64_t index) const { return element("operator()", index); }

    GlobalTensor operator[](uint64_t offset) const
    {
        GlobalTensor moved = *this;
        if (window.data) moved.window.data += offset * sizeof(T);
        moved.size_ = size_ > offset ? size_ - offset : 0;
        return moved;
    }

    template <class U>
    GlobalTensor<U> ReinterpretCast() const
    {
        GlobalTensor<U> other;
        other.SetGlobalBuffer(reinterpret_cast<U*>(window.data), size_ * sizeof(T) / sizeof(U));
        other.window = window;
        return other;
    }

    T* GetPhyAddr(uint64_t offset = 0) const { return reinterpret_cast<T*>(window.data) + offset; }
    uint64_t GetSize() const { return size_; }
    void SetL2CacheHint(CacheMode) {}

private:
    T& element(const char* operation, uint64_t index) const
    {
        window.reach(operation, index * sizeof(T), sizeof(T));
        return *GetPhyAddr(index);
    }

    uint64_t size_ = 0;
};

}  // namespace AscendC
