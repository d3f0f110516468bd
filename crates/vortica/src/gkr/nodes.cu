// The passes over a level above the leaves.

// The level two above.
KERNEL(gkr_ascend, GkrAscend, 256, 2) {
    const u32 index = (u32)thread_index();
    if (index >= p.end)
        return;
    const Fraction<Ext> sum = grandparent<Ext>(p.from, in_memory(p.map, index));
    p.p[index] = sum.p;
    p.q[index] = sum.q;
}

template <class Source, bool BIND>
INLINE void two_rounds(const GkrRounds& p) {
    Groups groups(p);
    for (u32 first = (u32)thread_index() / WARP * p.warp_groups; first < p.groups;
         first += (u32)thread_count() / WARP * p.warp_groups) {
        groups.begin(first);
        groups.load<Source, BIND>(p.from, p.map);
        groups.add<Ext>();
    }
    groups.deliver();
}

KERNEL(gkr_rounds, GkrRounds, 128, 4) { two_rounds<Stored<Ext>, false>(p); }
KERNEL(gkr_rounds_bound, GkrRounds, 128, 4) { two_rounds<Stored<Ext>, true>(p); }
KERNEL(gkr_rounds_paired, GkrRounds, 128, 4) { two_rounds<Paired<Ext>, false>(p); }
KERNEL(gkr_rounds_paired_bound, GkrRounds, 128, 4) { two_rounds<Paired<Ext>, true>(p); }

// The weight of each kept tile: the sum of those of all the tiles that it stands for. A warp takes
// one.
KERNEL(gkr_tile_weights, GkrTileWeights, 128, 1) {
    const u64 tile = thread_index() / WARP;
    if (tile >= p.count)
        return;
    const u32 first = p.origins[tile], end = p.origins[tile + 1];
    Ext sum = {};
    for (u32 i = first + lane(); i < end; i += WARP)
        sum = sum + read(p.all + i);
    if (end - first > 1)
        sum = warp_sum(sum);
    if (lane() == 0)
        p.kept[tile] = sum;
}
