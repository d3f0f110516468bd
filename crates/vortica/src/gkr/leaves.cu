// The five passes over the leaves: one for the level two above, and two for each of the last two
// layers.

KERNEL(gkr_leaves_ascend, GkrAscend, 128, 6) {
    const u32 parents = 1u << (p.leaves.log_task - 2);
    if (thread_index() / WARP * parents >= p.end)
        return;
    const LeafTask task(p.leaves, (u32)(thread_index() / WARP));
    NO_UNROLL
    for (u32 i = lane(); i < parents && task.first / 4 + i < p.end; i += WARP) {
        Fraction<Ext> sum;
        if (task.job->forms) {
            Fraction<Fp> leaves[4];
            Form(p.leaves, task).four_from<true>(leaves, task.row + 4 * i);
            sum = (leaves[0] + leaves[1]) + (leaves[2] + leaves[3]);
        } else {
            sum = grandparent<Fp>(task.job->stored, task.first / 4 + i);
        }
        p.p[task.first / 4 + i] = sum.p;
        p.q[task.first / 4 + i] = sum.q;
    }
}

// Gives `groups` their children, from the rows of `form` from `row` on.
template <bool PAIRED, bool BIND>
INLINE void compute_children(const Groups& groups, const Form& form, u32 row) {
    // A lane makes so many children at a time.
    constexpr u32 COUNT = (PAIRED ? 2 : 4) >> BIND;
    NO_UNROLL
    for (u32 child = lane() * COUNT; child < groups.p.warp_groups * GROUP; child += WARP * COUNT) {
        Fraction<Ext> children[COUNT];
        if constexpr (PAIRED && BIND) {
            children[0] = form.bound_sums(groups.p.binding, row + child / 2 * 16 + child % 2 * 2);
        } else if constexpr (BIND) {
            form.bound_pair(children, groups.p.binding, row + 4 * child);
        } else {
            Fraction<Fp> leaves[4];
            form.four_from(leaves, row + (child << PAIRED));
            UNROLL
            for (u32 i = 0; i < COUNT; i++)
                if constexpr (PAIRED)
                    children[i] = leaves[2 * i] + leaves[2 * i + 1];
                else
                    children[i] = {lift(leaves[i].p), leaves[i].q};
        }
        UNROLL
        for (u32 i = 0; i < COUNT; i++)
            groups.put<BIND>(child + i, children[i]);
    }
}

// Tasks differ in their terms, so whichever warp is free takes the next. That also keeps those of
// the same rows together in time.
template <class Source, bool PAIRED, bool BIND, class T = Ext>
INLINE void two_rounds(const GkrRounds& p) {
    constexpr u32 LOG_GROUP = 3 + PAIRED + 2 * BIND;
    const u32 task_groups = 1u << (p.leaves.log_task - LOG_GROUP);
    Groups groups(p);
    for (u32 index = (u32)thread_index() / WARP; index * task_groups < p.groups;) {
        const u32 next = lane() == 0 ? atomicAdd(p.leaves.taken, 1u) : 0;
        const LeafTask task(p.leaves, index);
        const u32 first = task.first >> LOG_GROUP;
        NO_UNROLL
        for (u32 done = 0; done < task_groups && first + done < p.groups; done += p.warp_groups) {
            groups.begin(first + done);
            if (task.job->forms)
                compute_children<PAIRED, BIND>(groups, Form(p.leaves, task),
                                               task.row + (done << LOG_GROUP));
            else
                groups.load<Source, BIND>(task.job->stored, TileMap{});
            groups.add<T>();
        }
        index = (u32)thread_count() / WARP + __shfl_sync(ALL_LANES, next, 0);
    }
    groups.deliver();
}

KERNEL(gkr_leaves_rounds, GkrRounds, 128, 4) { two_rounds<Stored<Fp>, false, false, Fp>(p); }
KERNEL(gkr_leaves_rounds_bound, GkrRounds, 128, 4) { two_rounds<Stored<Fp>, false, true>(p); }
KERNEL(gkr_leaves_rounds_paired, GkrRounds, 128, 4) { two_rounds<Paired<Fp>, true, false>(p); }
KERNEL(gkr_leaves_rounds_paired_bound, GkrRounds, 128, 4) { two_rounds<Paired<Fp>, true, true>(p); }

// bound_weights[4 · term + corner] = weights[term] · corners[corner]
KERNEL(gkr_bind_terms, GkrBindTerms, 256, 1) {
    if (thread_index() < 4 * p.terms)
        p.bound_weights[thread_index()] =
            read(p.weights + thread_index() / 4) * p.corners[thread_index() % 4];
}
