// With FARM_HOST_PROFILE set, each launch's time on the CPU is appended to a file in op_summary's columns.
#pragma once

#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "core.h"

namespace farm_host {

inline long long nanoseconds(clockid_t clock)
{
    timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000ll + now.tv_nsec;
}

// With the process id this names a process: every module in it gets the same answer, and a reused id another.
inline unsigned long long read_start_tick()
{
    char status[1024] = "";
    if (FILE* file = fopen("/proc/self/stat", "re")) {
        status[fread(status, 1, sizeof status - 1, file)] = '\0';
        fclose(file);
    }
    const char* field = strrchr(status, ')');
    for (int skipped = 0; field && skipped < 20; ++skipped) field = strchr(field + 1, ' ');
    return field ? strtoull(field, nullptr, 10) : 0;
}

// Each row is on disk before the launch returns, so neither a crash nor another module can lose it.
inline void record_launch(const char* folder, const char* kernel, uint32_t blocks, long long start, long long duration)
{
    static const unsigned long long tick = read_start_tick();
    char path[4352];
    int process = getpid();
    snprintf(path, sizeof path, "%.4096s/PROF_%llu_%d/mindstudio_profiler_output/op_summary_%llu_%d.csv", folder, tick,
             process, tick, process);
    FILE* file = fopen(path, "ae");
    if (!file) {
        for (char* slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
            *slash = '\0';
            mkdir(path, 0777);
            *slash = '/';
        }
        file = fopen(path, "ae");
    }
    if (file) {
        flock(fileno(file), LOCK_EX);
        fseek(file, 0, SEEK_END);
        if (ftell(file) == 0) fputs("Op Name,OP Type,Task Type,Task Start Time(us),Task Duration(us),Block Num\n", file);
        // Integers only: %f would follow the locale's decimal comma.
        fprintf(file, "%s,%s,HOST_CPU,%lld.%03lld,%lld.%03lld,%u\n", kernel, kernel, start / 1000, start % 1000,
                duration / 1000, duration % 1000, blocks);
    }
    if (!file || fclose(file) != 0) fail("cannot write a profile in %.300s. Set FARM_HOST_PROFILE to a writable folder", folder);
}

}  // namespace farm_host
