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

// One warp's share of a pass.
struct Groups {
    const GkrRounds& p;
    Ext *ps, *qs;
    Ext sums[8] = {};
    // The groups that the warp is working on.
    u32 first = 0, end = 0;

    INLINE Groups(const GkrRounds& p)
        : p(p), ps(shared_memory<Ext>() + threadIdx.x / WARP * 2 * SLOTS), qs(ps + SLOTS) {}

    INLINE void begin(u32 group) {
        first = group;
        end = min(first + p.warp_groups, p.groups);
    }

    // Takes a child of those groups. One that was just bound also goes to the next pass.
    template <bool BIND>
    INLINE void put(u32 child, const Fraction<Ext>& node) const {
        ps[child + child / GROUP] = node.p;
        qs[child + child / GROUP] = node.q;
        if (BIND && first + child / GROUP < end) {
            p.bound_p[first * GROUP + child] = node.p;
            p.bound_q[first * GROUP + child] = node.q;
        }
    }

    // Takes all their children from a stored level.
    template <class Source, bool BIND>
    INLINE void load(const Level& level, const TileMap& map) const {
        auto stage = [&](u32 step) {
            const u32 child = step * WARP + lane(), index = in_memory(map, first * GROUP + child);
            put<BIND>(child, node_of<Source, BIND>(level, p.binding, index));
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
    }

    // Adds the groups to the sums. T is the field that their numerators lie in.
    template <class T>
    INLINE void add() {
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

    INLINE void deliver() const {
        tally_block(p.sums, sums);
        deliver_when_last(p.sums, 8, p.readback, p.completion);
    }
};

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
