// The kernel dialect on the emulated device: CUDA's names, in plain C++.

#define VORTICA_EMULATED 1

#define KERNEL(name, Params, max_threads, min_blocks)                                              \
    static void name(const Params& p);                                                             \
    extern "C" __attribute__((visibility("default")))                                              \
    const emulator::Entry vortica_kernel_##name = {emulator::run_blocks<Params, name>,             \
                                                   sizeof(Params), max_threads};                   \
    static void name(const Params& p)

#define INLINE inline
#define NOINLINE inline __attribute__((noinline))
#define UNROLL
#define NO_UNROLL
#define OFFSET_OF(Type, field) __builtin_offsetof(Type, field)
#define __constant__
#define __device__

#define threadIdx (emulator::registers.thread)
#define blockIdx (emulator::registers.block)
#define blockDim (emulator::registers.block_size)
#define gridDim (emulator::registers.grid_size)

using size_t = decltype(sizeof 0);

template <class T>
inline T* shared_memory() {
    return static_cast<T*>(emulator::registers.scheduler->range.shared);
}

[[noreturn]] inline void __trap() { emulator::registers.scheduler->stop(emulator::TRAPPED); }

inline void __syncthreads() { emulator::registers.scheduler->sync_block(); }
inline void __syncwarp(u32 = ~0u) { emulator::registers.scheduler->exchange(0, 0); }

inline u32 __shfl_sync(u32, u32 value, u32 lane, u32 width = emulator::WARP) {
    u32 group = threadIdx.x % emulator::WARP & ~(width - 1);
    return emulator::registers.scheduler->exchange(value, group | (lane & (width - 1)));
}

inline u32 __shfl_xor_sync(u32, u32 value, u32 lanes) {
    return emulator::registers.scheduler->exchange(value, (threadIdx.x ^ lanes) % emulator::WARP);
}

inline void __threadfence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
inline void __threadfence_system() { __threadfence(); }

#define VORTICA_ATOMICS(T)                                                                         \
    inline T atomicAdd(T* at, T value) { return __atomic_fetch_add(at, value, __ATOMIC_SEQ_CST); } \
    inline T atomicExch(T* at, T value) {                                                          \
        return __atomic_exchange_n(at, value, __ATOMIC_SEQ_CST);                                   \
    }                                                                                              \
    inline T atomicCAS(T* at, T expected, T value) {                                               \
        __atomic_compare_exchange_n(at, &expected, value, false, __ATOMIC_SEQ_CST,                 \
                                    __ATOMIC_SEQ_CST);                                             \
        return expected;                                                                           \
    }                                                                                              \
    inline T atomicMin(T* at, T value) {                                                           \
        T old = __atomic_load_n(at, __ATOMIC_SEQ_CST);                                             \
        while (value < old && !__atomic_compare_exchange_n(at, &old, value, true,                  \
                                                           __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)) {  \
        }                                                                                          \
        return old;                                                                                \
    }
VORTICA_ATOMICS(u32)
VORTICA_ATOMICS(u64)

#define VORTICA_ORDER(T)                                                                           \
    inline T min(T a, T b) { return b < a ? b : a; }                                               \
    inline T max(T a, T b) { return a < b ? b : a; }
VORTICA_ORDER(u32)
VORTICA_ORDER(i32)
VORTICA_ORDER(u64)
VORTICA_ORDER(i64)

inline double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }
inline u32 __umulhi(u32 a, u32 b) { return u64(a) * b >> 32; }
inline i32 __mulhi(i32 a, i32 b) { return i64(a) * b >> 32; }
inline i32 __clz(u32 x) { return x ? __builtin_clz(x) : 32; }
inline i32 __ffs(u32 x) { return __builtin_ffs(x); }
inline i32 __popc(u32 x) { return __builtin_popcount(x); }

inline u32 __brev(u32 x) {
    x = (x & 0x55555555) << 1 | (x >> 1 & 0x55555555);
    x = (x & 0x33333333) << 2 | (x >> 2 & 0x33333333);
    x = (x & 0x0f0f0f0f) << 4 | (x >> 4 & 0x0f0f0f0f);
    return __builtin_bswap32(x);
}

template <class T>
inline T __ldg(const T* at) {
    return *at;
}

template <class T>
inline T __ldcg(const T* at) {
    return *at;
}

namespace emulator {
// A card faults on a misaligned vector, so copying one checks its address.
template <class T>
inline void check_alignment(const T* to, const T* from) {
    if (reinterpret_cast<size_t>(to) % sizeof(T) || reinterpret_cast<size_t>(from) % sizeof(T)) {
        registers.scheduler->stop(MISALIGNED);
    }
}
} // namespace emulator

struct alignas(8) uint2 {
    u32 x, y;

    uint2() = default;
    constexpr uint2(u32 x, u32 y) : x(x), y(y) {}
    uint2(const uint2& other) { *this = other; }
    uint2& operator=(const uint2& other) {
        emulator::check_alignment(this, &other);
        x = other.x, y = other.y;
        return *this;
    }
};

struct alignas(16) uint4 {
    u32 x, y, z, w;

    uint4() = default;
    constexpr uint4(u32 x, u32 y, u32 z, u32 w) : x(x), y(y), z(z), w(w) {}
    uint4(const uint4& other) { *this = other; }
    uint4& operator=(const uint4& other) {
        emulator::check_alignment(this, &other);
        x = other.x, y = other.y, z = other.z, w = other.w;
        return *this;
    }
};

inline uint2 make_uint2(u32 x, u32 y) { return {x, y}; }
inline uint4 make_uint4(u32 x, u32 y, u32 z, u32 w) { return {x, y, z, w}; }
