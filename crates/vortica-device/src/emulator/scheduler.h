// Runs the threads of a block on one host thread.
//
// Threads run one after another on a single stack until one of them waits at a barrier. From then
// on each waiting thread keeps its stack, and the first ready thread (the last, in a reversed
// launch) always runs next. A warp thus gets as far ahead of the others as the barriers allow,
// which is what exposes a missing one.

namespace emulator {

constexpr u32 WARP = 32;
constexpr u32 MAX_THREADS = 1024;
constexpr u32 POISON = 0xa5a5a5a5;

// These three mirror the definitions in `launch.rs`.
enum Status : u32 { DONE, DEADLOCK, MISALIGNED, TRAPPED };

struct BlockRange {
    const void* params;
    char* const* stacks; // The top of one stack for each thread.
    void* shared;
    u32 shared_bytes;
    u32 threads;
    u32 blocks;
    u32 first_block;
    u32 end_block;
    u32 reversed;
};

struct Entry {
    Status (*run)(const BlockRange*);
    u32 params_bytes;
    u32 max_threads;
};

struct Index {
    u32 x;
};

struct Scheduler;

struct Registers {
    Index thread, block, block_size, grid_size;
    Scheduler* scheduler;
};

static thread_local Registers registers;

// Sets of lanes are bit masks.
struct Warp {
    u32 live;
    u32 ready;
    u32 waiting; // At a barrier of the warp.
    // A lane can be one shuffle ahead of the others, so shuffles alternate between two rows.
    u32 row;
    u32 present[2];
    u32 offered[2][WARP];
};

struct Scheduler {
    BlockRange range;
    void (*entry)();
    void* host;
    Status status;
    u32 step;
    u32 last_thread;
    bool interleaved; // Whether a thread of this block has waited.

    u32 live;
    u32 waiting; // At the barrier of the block.
    u32 ready_warps;
    Warp warps[MAX_THREADS / WARP];
    void* suspended[MAX_THREADS]; // Null for a thread that has not started.

    char* stack;
    char* stack_of[MAX_THREADS];
    char* spare_stacks[MAX_THREADS];
    u32 spare_count;
    u32 stacks_used;

    Status run(const BlockRange& work, void (*fiber_entry)()) {
        range = work;
        entry = fiber_entry;
        step = range.reversed ? ~0u : 1u;
        last_thread = range.reversed ? 0 : range.threads - 1;
        spare_count = stacks_used = 0;
        registers = {{0}, {range.first_block}, {range.threads}, {range.blocks}, this};
        begin_block();
        vortica_switch(&host, start_fiber());
        return status;
    }

    // Returns when the calling fiber is to run another thread from its start.
    void finish_thread() {
        if (!interleaved && registers.thread.x != last_thread) {
            registers.thread.x += step;
        } else {
            retire();
        }
    }

    __attribute__((noinline)) void sync_block() {
        interleave();
        waiting++;
        release_block();
        suspend();
    }

    // A barrier of the warp, across which the caller gets the value offered by lane `source`.
    __attribute__((noinline)) u32 exchange(u32 value, u32 source) {
        interleave();
        u32 index = registers.thread.x / WARP, lane = registers.thread.x % WARP;
        Warp& warp = warps[index];
        u32 row = warp.row;
        warp.offered[row][lane] = value;
        warp.waiting |= 1u << lane;
        release_warp(index);
        suspend();
        return warp.present[row] >> source & 1 ? warp.offered[row][source] : POISON;
    }

    [[noreturn]] void stop(Status reason) {
        status = reason;
        abandon(host);
    }

private:
    [[noreturn]] static void abandon(void* next) {
        void* unused;
        vortica_switch(&unused, next);
        __builtin_unreachable();
    }

    void begin_block() {
        interleaved = false;
        registers.thread.x = range.threads - 1 - last_thread;
        __builtin_memset(range.shared, POISON & 0xff, range.shared_bytes);
    }

    void* start_fiber() {
        stack = spare_count ? spare_stacks[--spare_count] : range.stacks[stacks_used++];
        return new_fiber(stack, entry);
    }

    // At a block's first barrier, the threads before the current one have exited and those after
    // it have not started.
    void interleave() {
        if (interleaved) {
            return;
        }
        interleaved = true;
        live = waiting = ready_warps = 0;
        for (u32 index = 0; index * WARP < range.threads; index++) {
            warps[index].live = warps[index].ready = warps[index].waiting = warps[index].row = 0;
        }
        for (u32 thread = registers.thread.x; thread < range.threads; thread += step) {
            Warp& warp = warps[thread / WARP];
            warp.live |= 1u << thread % WARP;
            if (live++) {
                warp.ready |= 1u << thread % WARP;
                ready_warps |= 1u << thread / WARP;
            }
            suspended[thread] = nullptr;
        }
    }

    void release_block() {
        if (waiting != live) {
            return;
        }
        waiting = 0;
        for (u32 index = 0; index * WARP < range.threads; index++) {
            warps[index].ready = warps[index].live;
            ready_warps |= u32(warps[index].live != 0) << index;
        }
    }

    void release_warp(u32 index) {
        Warp& warp = warps[index];
        if (warp.waiting && warp.waiting == warp.live) {
            warp.present[warp.row] = warp.ready = warp.live;
            warp.waiting = 0;
            warp.row ^= 1;
            ready_warps |= 1u << index;
        }
    }

    u32 first_of(u32 set) const {
        return range.reversed ? 31 - __builtin_clz(set) : __builtin_ctz(set);
    }

    // Makes the next ready thread the current one.
    u32 advance() {
        if (!ready_warps) {
            stop(DEADLOCK);
        }
        u32 index = first_of(ready_warps), lane = first_of(warps[index].ready);
        warps[index].ready ^= 1u << lane;
        ready_warps ^= u32(warps[index].ready == 0) << index;
        return registers.thread.x = index * WARP + lane;
    }

    void suspend() {
        u32 self = registers.thread.x, next = advance();
        if (next != self) {
            stack_of[self] = stack;
            vortica_switch(&suspended[self], suspended[next] ? suspended[next] : start_fiber());
            stack = stack_of[self];
        }
    }

    __attribute__((noinline)) void retire() {
        if (!interleaved || --live == 0) {
            if (++registers.block.x == range.end_block) {
                stop(DONE);
            }
            return begin_block();
        }
        u32 index = registers.thread.x / WARP;
        warps[index].live ^= 1u << registers.thread.x % WARP;
        release_warp(index);
        release_block();
        if (void* next = suspended[advance()]) {
            spare_stacks[spare_count++] = stack;
            abandon(next);
        }
    }
};

template <class Params, void (*body)(const Params&)>
void run_threads() {
    Scheduler& scheduler = *registers.scheduler;
    const Params& params = *static_cast<const Params*>(scheduler.range.params);
    for (;;) {
        body(params);
        scheduler.finish_thread();
    }
}

template <class Params, void (*body)(const Params&)>
Status run_blocks(const BlockRange* range) {
    Scheduler scheduler;
    return scheduler.run(*range, run_threads<Params, body>);
}

} // namespace emulator
