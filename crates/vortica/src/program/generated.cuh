// The frame of a generated kernel. The generator adds `run_chunk` and one function for each chunk.

// The blocks that must fit a multiprocessor, which caps the registers of a thread.
constexpr int GENERATED_BLOCKS = 4;

#define CHUNK(name, Source, ...)                                                                   \
    NOINLINE Ext name(const ProgramTask* job, const Ext* weights, u32 plane, u32 point) {          \
        typedef Source::Value Value;                                                               \
        Machine<Source> m(*job, weights, plane, point);                                            \
        __VA_ARGS__                                                                                \
        return m.result();                                                                         \
    }

INLINE Ext run_chunk(u32 chunk, const ProgramTask* job, const Ext* weights, u32 plane, u32 point);

template <bool SUMS>
INLINE void run_generated(const Run& p) {
    auto evaluate = [&](const ProgramTask&, const Item& item, const Ext* weights,
                        const u32(&points)[1], Ext(&results)[1]) {
        results[0] = run_chunk(item.chunk, p.jobs, weights, item.plane, points[0]);
    };
    if (thread_index() / WARP < p.tasks)
        run_task<1, 1, SUMS>(p, thread_index() / WARP, evaluate);
}
