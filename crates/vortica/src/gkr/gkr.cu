// The tree of fractions and its sumchecks, for a stored level whose numerators are `Numerator`.

// The level two above.
KERNEL(gkr_ascend, GkrAscend, 256, 2) {
    const u32 index = p.from.first / 4 + (u32)thread_index();
    if (index >= p.end)
        return;
    const u32 left = 2 * in_memory(p.map, index);
    const Fraction<Ext> sum =
        Paired<Numerator>::node(p.from, left) + Paired<Numerator>::node(p.from, left + 1);
    p.p[index] = sum.p;
    p.q[index] = sum.q;
}

// Two rounds of a layer's sumcheck in one pass, which may first bind the two before.
//
// With children (p0, q0) and (p1, q1), the summand is F = (p0 + λ q0) q1 + p1 q0, quadratic in each
// variable. A group is the eight children under the two variables, and the pass finds
//
//   sums[3a + b − 1] = Σ_group weight(group) · F(a, b, group)   for a, b in {0, 1, ∞},
//
// but for (0, 0), which the host has from the claim.
//
// A warp reads up to 32 groups side by side into shared memory. Then each lane takes one group.

constexpr u32 GROUP = 8;
constexpr u32 SLOTS = WARP * (GROUP + 1); // padded against bank conflicts

// The four factors of F at one point, with the weight in the left child's.
template <class T>
struct Factors {
    Ext left, q1, q0;
    T p1;

    INLINE Factors operator-(const Factors& o) const {
        return {left - o.left, q1 - o.q1, q0 - o.q0, p1 - o.p1};
    }
    INLINE Ext value() const { return dot(left, q1, q0, p1); }
};

INLINE Fp numerator(const Ext& staged, Fp) { return staged.c[0]; }
INLINE Ext numerator(const Ext& staged, Ext) { return staged; }

// T is the field that the children's numerators lie in.
template <class Source, bool BIND, class T = Ext>
INLINE void two_rounds(const GkrRounds& p) {
    Ext *ps = shared_memory<Ext>() + threadIdx.x / WARP * 2 * SLOTS, *qs = ps + SLOTS;
    Ext sums[8] = {};
    const u32 warp_groups = (u32)p.warp_groups;
    for (u32 first = p.first_group + (u32)thread_index() / WARP * warp_groups; first < p.end_group;
         first += (u32)thread_count() / WARP * warp_groups) {
        const u32 end = min(first + warp_groups, p.end_group);
        auto stage = [&](u32 step) {
            const u32 child = step * WARP + lane(), index = first * GROUP + child;
            const Fraction<Ext> node =
                node_of<Source, BIND>(p.from, p.binding, in_memory(p.map, index));
            ps[child + child / GROUP] = node.p;
            qs[child + child / GROUP] = node.q;
            if (BIND && index / GROUP < end) {
                p.bound_p[index] = node.p;
                p.bound_q[index] = node.q;
            }
        };
        if (BIND) {
            NO_UNROLL
            for (u32 step = 0; first + step * (WARP / GROUP) < end; step++)
                stage(step);
        } else {
            NO_UNROLL
            for (u32 step = 0; first + step * (WARP / GROUP) < end; step += 4) {
                UNROLL
                for (u32 i = 0; i < 4; i++)
                    stage(step + i);
            }
        }
        __syncwarp();

        if (first + lane() < end) {
            Ext *group_p = ps + lane() * (GROUP + 1), *group_q = qs + lane() * (GROUP + 1);
            const u32 exponent = (first + lane()) << p.log_weight_stride;
            const Multiplier weight = Multiplier::of(read(p.low + low_bits(exponent, p.low_bits)) *
                                                     read(p.high + (exponent >> p.low_bits)));
            const Multiplier weight_lambda = Multiplier::of(weight.times(p.lambda).value());
            NO_UNROLL
            for (u32 i = 0; i < GROUP; i += 2) {
                const Ext q0 = group_q[i];
                Dot<Fp> left = weight_lambda.times(q0);
                weight.add_to(left, numerator(group_p[i], T{}));
                group_p[i] = left.value();
                group_q[i] = weight.times(q0).value();
            }
            auto corner = [&](u32 a, u32 b) {
                const u32 i = 2 * a + 4 * b;
                return Factors<T>{group_p[i], group_q[i + 1], group_q[i],
                                  numerator(group_p[i + 1], T{})};
            };
            UNROLL
            for (u32 a = 0; a < 3; a++) {
                const Factors<T> at_0 = a < 2 ? corner(a, 0) : corner(1, 0) - corner(0, 0);
                const Factors<T> at_1 = a < 2 ? corner(a, 1) : corner(1, 1) - corner(0, 1);
                if (a > 0)
                    sums[3 * a - 1] = sums[3 * a - 1] + at_0.value();
                sums[3 * a] = sums[3 * a] + at_1.value();
                sums[3 * a + 1] = sums[3 * a + 1] + (at_1 - at_0).value();
            }
        }
        __syncwarp();
    }
    tally_block(p.sums, sums);
    deliver_when_last(p.sums, 8, p.readback, p.completion);
}

KERNEL(gkr_rounds, GkrRounds, 128, 4) { two_rounds<Stored<Numerator>, false, Numerator>(p); }
KERNEL(gkr_rounds_bound, GkrRounds, 128, 4) { two_rounds<Stored<Numerator>, true>(p); }
KERNEL(gkr_rounds_paired, GkrRounds, 128, 4) { two_rounds<Paired<Numerator>, false>(p); }
KERNEL(gkr_rounds_paired_bound, GkrRounds, 128, 4) { two_rounds<Paired<Numerator>, true>(p); }

// Hands a short level to the host, as p and q in turn, after binding two variables if asked.
KERNEL(gkr_export, GkrExport, 256, 1) {
    const u32 index = (u32)thread_index();
    if (index < p.count) {
        const u32 child = in_memory(p.map, index);
        Fraction<Ext> node;
        if (p.paired)
            node = p.binds ? node_of<Paired<Numerator>, true>(p.from, p.binding, child)
                           : node_of<Paired<Numerator>, false>(p.from, p.binding, child);
        else
            node = p.binds ? node_of<Stored<Numerator>, true>(p.from, p.binding, child)
                           : node_of<Stored<Numerator>, false>(p.from, p.binding, child);
        p.readback[2 * index] = node.p;
        p.readback[2 * index + 1] = node.q;
    }
    signal_completion(p.completion);
}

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
