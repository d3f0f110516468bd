// The part of the kernel dialect that both back ends share.

using u32 = unsigned int;
using u64 = unsigned long long;
using i32 = int;
using i64 = long long;

namespace dialect {
// Names an array type, so that `*` can follow it.
template <class T, u64 N>
using Array = T[N];
} // namespace dialect
