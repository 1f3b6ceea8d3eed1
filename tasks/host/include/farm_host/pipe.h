// TPipe, its queues and buffers. A misuse that would hang a device is an error here.
#pragma once

#include "tensors.h"

namespace farm_host {

inline Span carve(size_t& used, size_t bytes)
{
    Span span{unified_buffer(used, bytes), whole_blocks(bytes)};
    used += span.bytes;
    memset(span.data, UNSET, span.bytes);
    return span;
}

class Queue {
public:
    static constexpr int MOST = 64;

    void init(size_t& used, int64_t count, size_t bytes)
    {
        if (count < 1 || count > MOST) fail("InitBuffer: a queue takes 1 to %d buffers, not %lld", MOST, (long long)count);
        *this = Queue();
        count_ = static_cast<int>(count);
        first_ = carve(used, bytes);
        for (int more = 1; more < count_; ++more) carve(used, bytes);
    }

    Span allocate()
    {
        if (!count_) fail("AllocTensor: the queue has no buffers. Call InitBuffer first");
        for (int tried = 0; tried < count_; ++tried, cursor_ = (cursor_ + 1) % count_) {
            if (taken_[cursor_]) continue;
            int index = cursor_;
            taken_[index] = true;
            cursor_ = (cursor_ + 1) % count_;
            return buffer(index);
        }
        fail("AllocTensor: all %d buffers of the queue are in use, so a device would hang. Is a FreeTensor missing?", count_);
    }

    void release(const Span& span) { taken_[index_of("FreeTensor", span)] = false; }

    void push(const Span& span, int depth)
    {
        if (waiting_ >= depth || waiting_ >= MOST) fail("EnQue: the queue of depth %d is full. Is a DeQue missing?", depth);
        order_[(head_ + waiting_++) % MOST] = static_cast<uint8_t>(index_of("EnQue", span));
    }

    Span pop()
    {
        if (!waiting_) fail("DeQue: the queue is empty, so a device would hang. Is an EnQue missing?");
        int index = order_[head_];
        head_ = (head_ + 1) % MOST;
        --waiting_;
        return buffer(index);
    }

    int waiting() const { return waiting_; }
    bool idle() const { return memchr(taken_, false, count_); }

private:
    Span buffer(int index) const { return {first_.data + index * first_.bytes, first_.bytes}; }

    int index_of(const char* operation, const Span& span) const
    {
        for (int index = 0; index < count_; ++index) {
            // A view made by operator[] ends where its buffer does.
            if (taken_[index] && span.data + span.bytes == buffer(index).data + first_.bytes) return index;
        }
        fail("%s: the tensor is not from this queue, or is already freed", operation);
    }

    Span first_;
    int count_ = 0, cursor_ = 0, head_ = 0, waiting_ = 0;
    bool taken_[MOST] = {};
    uint8_t order_[MOST] = {};
};

}  // namespace farm_host

namespace AscendC {

enum class HardEvent : uint8_t {
    MTE2_V, V_MTE2, MTE3_V, V_MTE3, V_V, MTE3_MTE2, MTE2_MTE3, S_V, V_S, S_MTE2, MTE2_S, S_MTE3, MTE3_S
};
using TEventID = int8_t;

template <TPosition source, TPosition destination, int32_t depth, auto mask = 0>
class TQueBind {
public:
    farm_host::Queue queue;

    template <class T> LocalTensor<T> AllocTensor() { return LocalTensor<T>(queue.allocate()); }
    template <class T> void AllocTensor(LocalTensor<T>& tensor) { tensor = AllocTensor<T>(); }
    template <class T> void FreeTensor(const LocalTensor<T>& tensor) { queue.release(tensor.span); }
    template <class T> LocalTensor<T> DeQue() { return LocalTensor<T>(queue.pop()); }
    template <class T> void DeQue(LocalTensor<T>& tensor) { tensor = DeQue<T>(); }
    template <TPosition, TPosition, class T> LocalTensor<T> DeQue() { return DeQue<T>(); }
    template <TPosition, TPosition, class T> bool EnQue(const LocalTensor<T>& tensor) { return EnQue(tensor); }

    template <class T>
    bool EnQue(const LocalTensor<T>& tensor)
    {
        queue.push(tensor.span, LIMIT);
        return true;
    }

    bool VacantInQue() const { return queue.waiting() < LIMIT; }
    bool HasTensorInQue() const { return queue.waiting() > 0; }
    int32_t GetTensorCountInQue() const { return queue.waiting(); }
    bool HasIdleBuffer() const { return queue.idle(); }
    void FreeAllEvent() {}

private:
    // Depth 0 is the in-place form.
    static constexpr int LIMIT = depth ? depth : farm_host::Queue::MOST;
};

template <TPosition position, int32_t depth, auto mask = 0>
class TQue : public TQueBind<position, position, depth, mask> {};

template <TPosition position = TPosition::LCM>
class TBuf {
public:
    farm_host::Span span;

    template <class T> LocalTensor<T> Get() const { return GetWithOffset<T>(span.bytes / sizeof(T), 0); }
    template <class T> LocalTensor<T> Get(uint32_t count) const { return GetWithOffset<T>(count, 0); }

    template <class T>
    LocalTensor<T> GetWithOffset(uint32_t count, uint32_t offset) const
    {
        if (!span.data) farm_host::fail("TBuf::Get: the buffer has no memory. Call InitBuffer first");
        span.require("TBuf::Get", offset, count, sizeof(T));
        // The rest of the buffer stays in reach, as on a device.
        LocalTensor<T> tensor(farm_host::Span{span.data + offset, span.bytes - offset});
        tensor.SetSize(count);
        return tensor;
    }
};

class TPipe {
public:
    TPipe() { Init(); }
    TPipe(const TPipe&) = delete;
    ~TPipe() { Destroy(); }

    template <TPosition source, TPosition destination, int32_t depth, auto mask>
    bool InitBuffer(TQueBind<source, destination, depth, mask>& que, int64_t count, uint32_t bytes)
    {
        que.queue.init(used_, count, bytes);
        return true;
    }

    template <TPosition position>
    bool InitBuffer(TBuf<position>& buffer, uint32_t bytes)
    {
        buffer.span = farm_host::carve(used_, bytes);
        return true;
    }

    void Init() { farm_host::core.pipe = this, used_ = 0; }
    void Reset() { used_ = 0; }
    void Destroy() { if (farm_host::core.pipe == this) farm_host::core.pipe = nullptr; }
    void DestroyWithoutPipeAll() { Destroy(); }
    TEventID FetchEventID(HardEvent) { return 0; }
    template <HardEvent> TEventID FetchEventID() { return 0; }
    template <HardEvent> TEventID AllocEventID() { return 0; }
    template <HardEvent> void ReleaseEventID(TEventID) {}

private:
    size_t used_ = 0;
};

template <Hardware hardware = Hardware::UB>
class LocalMemAllocator {
public:
    template <class T> LocalTensor<T> Alloc(uint32_t count)
    {
        LocalTensor<T> tensor(farm_host::carve(farm_host::core.allocated, count * sizeof(T)));
        tensor.SetSize(count);
        return tensor;
    }
    template <class T, uint32_t count> LocalTensor<T> Alloc() { return Alloc<T>(count); }
    template <TPosition, class T> LocalTensor<T> Alloc(uint32_t count) { return Alloc<T>(count); }
    template <TPosition, class T, uint32_t count> LocalTensor<T> Alloc() { return Alloc<T>(count); }
    uint32_t GetCurAddr() const { return static_cast<uint32_t>(farm_host::core.allocated); }
    ~LocalMemAllocator() { farm_host::core.allocated = start_; }

private:
    size_t start_ = farm_host::core.allocated;
};

template <HardEvent> void SetFlag(int32_t) {}
template <HardEvent> void WaitFlag(int32_t) {}
template <pipe_t> void PipeBarrier() {}

}  // namespace AscendC

inline AscendC::TPipe* GetTPipePtr()
{
    if (!farm_host::core.pipe) farm_host::fail("GetTPipePtr: no TPipe exists");
    return static_cast<AscendC::TPipe*>(farm_host::core.pipe);
}

namespace AscendC {
using ::GetTPipePtr;
}
