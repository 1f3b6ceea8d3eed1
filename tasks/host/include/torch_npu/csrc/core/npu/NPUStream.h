// Hides torch_npu's header. CPU tensors have no stream, so launches go to the default one.
#pragma once

#include "../../../../acl/acl.h"

namespace c10_npu {

struct NPUStream {
    aclrtStream stream(bool = true) const { return nullptr; }
    operator aclrtStream() const { return nullptr; }
    void synchronize() const {}
};

inline NPUStream getCurrentNPUStream(int = -1) { return {}; }
inline NPUStream getDefaultNPUStream(int = -1) { return {}; }

}  // namespace c10_npu
