// An optimised graph runs each kernel's SK_BIND function in its place. Nothing is fused.
#pragma once

#include "../acl/acl.h"

struct aclskOptions;

inline aclError aclskOptimize(aclmdlRI model, aclskOptions*)
{
    if (!model) return farm_host::refuse("the model is null");
    static_cast<farm_host::Graph*>(model)->super_kernel = true;
    return ACL_SUCCESS;
}
