// The kernel dialect on a CUDA card. NVRTC supplies the intrinsics.

#define KERNEL(name, Params, max_threads, min_blocks)                                              \
    extern "C" __global__ void __launch_bounds__(max_threads, min_blocks)                          \
        name(const __grid_constant__ Params p)

#define INLINE __device__ __forceinline__
#define NOINLINE __device__ __noinline__
#define UNROLL _Pragma("unroll")
#define NO_UNROLL _Pragma("unroll 1")
#define OFFSET_OF(Type, field) __INTADDR__(&((Type*)0)->field)

extern __shared__ uint4 dialect_shared_memory[];

template <class T>
INLINE T* shared_memory() {
    return reinterpret_cast<T*>(dialect_shared_memory);
}
