// The global memory whose extent is known, so that a kernel's overrun is an error and not a corrupt heap.
#pragma once

#include "core.h"

namespace farm_host {

struct Region {
    uintptr_t begin = 0;
    uintptr_t end = UINTPTR_MAX;
    const char* name = "memory";
    Region* next = nullptr;
};

// What aclrtMalloc gave out.
inline Region* allocations = nullptr;
inline bool allocations_lock = false;

// A caller that knows all of a launch's tensors names them here. Any other address is then out of bounds.
class Arguments {
public:
    Arguments(const Region* regions, size_t count) : regions_(regions), count_(count) { current = this; }
    Arguments(const Arguments&) = delete;
    ~Arguments() { current = nullptr; }

    static inline thread_local const Arguments* current = nullptr;

    // The tensor that holds the address and reaches furthest, or else the nearest one below it.
    Region around(uintptr_t address) const
    {
        Region found{address, address, "any tensor of the call", nullptr};
        bool any = false;
        for (const Region* region = regions_; region != regions_ + count_; ++region) {
            if (region->begin && region->begin <= address && (!any || region->end > found.end)) {
                found = *region;
                any = true;
            }
        }
        return found;
    }

private:
    const Region* regions_;
    size_t count_;
};

inline Region region_of(const void* pointer)
{
    uintptr_t address = reinterpret_cast<uintptr_t>(pointer);
    if (Arguments::current) return Arguments::current->around(address);
    Guard guard(allocations_lock);
    for (Region* region = allocations; region; region = region->next) {
        if (region->begin <= address && address <= region->end) return *region;
    }
    return Region{};
}

}  // namespace farm_host
