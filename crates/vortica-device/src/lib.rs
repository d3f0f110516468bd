//! Buffers, streams, launches and a kernel cache, over a CUDA card or an emulated device.
//!
//! The CUDA driver and NVRTC are loaded at run time, so this crate builds, and programs start,
//! where neither is installed. With the feature `emulator`, the host's C++ compiler builds the
//! same kernel sources and they run on the CPU.
//!
//! # Streams and the lifetime of memory
//!
//! Work on one [`Stream`] runs in order. Work on different streams is not ordered: what one stream
//! wrote, another may read only after the first was synchronised or dropped. No call keeps a host
//! slice after it returns. A [`Buffer`] keeps its memory alive; a [`Ptr`] does not.
//!
//! | Memory from | Is valid until | When work is still queued |
//! |---|---|---|
//! | [`Device::alloc`] | its last view is dropped | the drop waits for the whole device |
//! | [`Stream::arena`] | the stream, the arena and all its buffers are dropped | buffers may be dropped at once, if the work is on that stream; another stream must finish first |
//! | [`Stream::table`], [`Stream::scratch`] | the stream is dropped | the stream's drop waits |
//! | [`Stream::readback`] | it is received, or the next readback is made | the stream's drop waits |
//! | [`Buffer::borrowed`] | its owner frees it | the owner must wait |
//!
//! Dropping the last [`Module`] or [`Kernel`] of a source also waits for the whole device. A
//! [`Ptr`] must be valid when the launch that reads it is queued.
//!
//! # The kernel dialect
//!
//! A [`Source`] is C++17 without any standard header. Grids and blocks have one dimension.
//!
//! | For | Names |
//! |---|---|
//! | Kernels | `KERNEL(name, Params, max_threads, min_blocks) { ... }`, whose parameter is `p` |
//! | Types | `u32`, `u64`, `i32`, `i64`, `uint2`, `uint4`, `make_uint2`, `make_uint4` |
//! | Code | `INLINE`, `NOINLINE`; `UNROLL`, `NO_UNROLL` before a loop; `VORTICA_EMULATED` |
//! | Position | `threadIdx.x`, `blockIdx.x`, `blockDim.x`, `gridDim.x` |
//! | Memory | `__constant__`, `shared_memory<T>()` (dynamic, 16-byte aligned), `__ldg`, `__ldcg` |
//! | Barriers | `__syncthreads`, `__syncwarp`, `__threadfence`, `__threadfence_system` |
//! | Shuffles | `__shfl_sync`, `__shfl_xor_sync`, on `u32` and with the full mask |
//! | Atomics | `atomicAdd`, `atomicMin`, `atomicExch`, `atomicCAS`, on `u32` and `u64` |
//! | Integers | `__umulhi`, `__mulhi`, `__brev`, `__clz`, `__ffs`, `__popc`, `min`, `max` |
//! | Failure | `__trap` |
//!
//! Barriers do not wait for threads that have exited. No thread may spin on another's write.
//!
//! The emulator fills fresh device and shared memory with the byte `0xa5`, and reverses the order
//! of a block's threads on every other launch. It reports deadlocks, writes outside shared memory
//! and misaligned vectors. It cannot see races in memory ordering.
//!
//! # Environment
//!
//! | Variable | Meaning |
//! |---|---|
//! | `VORTICA_CACHE_DIR` | Where compiled kernels are kept; by default `vortica` in the user's cache |
//! | `VORTICA_NVRTC` | The NVRTC library, or its folder; no other place is then searched |
//! | `CXX` | The emulator's compiler, one program without arguments; by default `c++` |

mod backend;
mod cuda;
mod device;
#[cfg(feature = "emulator")]
mod emulator;
mod error;
mod layout;
mod nvrtc;
mod pinned;
mod probe;
mod source;
mod timeline;
mod version;
mod waiting;

pub use backend::{Grid, Info, Pool};
pub use device::arena::Arena;
pub use device::buffer::{Buffer, Ptr};
pub use device::compile::{Kernel, Module, Priority};
pub use device::heap::Memory;
pub use device::readback::Readback;
pub use device::stream::Stream;
pub use device::{Device, Target};
#[cfg(feature = "emulator")]
#[doc(hidden)]
pub use emulator::faults;
pub use error::{Error, Result};
#[doc(hidden)]
pub use layout::{CppField, cpp_struct};
pub use layout::{CppType, SharedStruct};
pub use nvrtc::{NvrtcInfo, compile_for_architecture, installed_libraries};
pub use pinned::Pinned;
pub use probe::{Report, probe};
pub use source::Source;
pub use timeline::Timeline;
pub use version::Version;
pub use waiting::sleep_in_waits;

/// The value of an environment variable, where empty counts as unset.
fn setting(name: &str) -> Option<std::ffi::OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}
