// The host architecture's subset of Ascend C. docs/host.md lists it; anything else is a compile error.
#pragma once

#include "farm_host/builtins.h"
#include "farm_host/cast.h"
#include "farm_host/copy.h"
#include "farm_host/elementwise.h"
#include "farm_host/pipe.h"
#include "farm_host/power.h"
#include "farm_host/reduce.h"
#include "farm_host/select.h"
#include "farm_host/spread.h"
#include "farm_host/system.h"

// Ascend C's assert may have a message, and C's would abort the Python that launched the kernel.
#undef assert
#ifdef NDEBUG
#define assert(...) static_cast<void>(0)
#else
#define assert(...) ascendc_assert(__VA_ARGS__)
#endif
