// Three calls of the C library, as a test wants to see them. Preload it.
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <ctime>

// Says what is synced, and whether the file that the variable WATCHED names exists by then.
extern "C" int fsync(int descriptor) {
    char link[64], path[4096] = {};
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    const char* watched = getenv("WATCHED");
    if (watched && readlink(link, path, sizeof path - 1) > 0) {
        fprintf(stderr, "%s: %s\n", access(watched, F_OK) == 0 ? "after" : "before", path);
    }
    return syscall(SYS_fsync, descriptor);
}

// Makes no memory executable if the variable HARDENED is set, as under systemd's
// MemoryDenyWriteExecute.
extern "C" int mprotect(void* start, size_t length, int protection) noexcept {
    if (getenv("HARDENED") && (protection & PROT_EXEC))
        return errno = EPERM, -1;
    return syscall(SYS_mprotect, start, length, protection);
}

// Has the time of day a month ahead while the file that the variable AHEAD names exists.
extern "C" int clock_gettime(clockid_t clock, timespec* time) noexcept {
    const int status = syscall(SYS_clock_gettime, clock, time);
    const char* ahead = getenv("AHEAD");
    if (clock == CLOCK_REALTIME && ahead && access(ahead, F_OK) == 0)
        time->tv_sec += 30 * 86400;
    return status;
}
