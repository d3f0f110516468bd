// A level of the tree of fractions, as the kernels read it.
//
// Numerators and denominators are separate arrays in natural order. They hold `length` nodes from
// `first` on, and any other reads as the padding (0, padding). Leaves have base-field numerators.
// Only every second level is stored: the others are read as sums of pairs.

template <class T>
struct Fraction {
    T p;
    Ext q;
};

template <class T>
INLINE Fraction<Ext> operator+(const Fraction<T>& a, const Fraction<T>& b) {
    return {dot(b.q, a.p, a.q, b.p), a.q * b.q};
}

// Where a kernel's index lies in a level whose tiles are moved or repeated.
INLINE u32 in_memory(const TileMap& map, u32 index) {
    if (!map.table)
        return index;
    const u32 tile = __ldg(map.table + min(index >> map.log_tile, map.last));
    return tile << map.log_tile | low_bits(index, map.log_tile);
}

template <class T>
struct Stored {
    typedef T Numerator;

    INLINE static Fraction<T> node(const Level& level, u32 index) {
        Fraction<T> node = {{}, level.padding};
        index -= level.first;
        if (index < level.length)
            node = {read((const T*)level.p + index), read(level.q + index)};
        return node;
    }
};

template <class T>
struct Paired {
    typedef Ext Numerator;

    INLINE static Fraction<Ext> node(const Level& level, u32 index) {
        return Stored<T>::node(level, 2 * index) + Stored<T>::node(level, 2 * index + 1);
    }
};

// A factor of several products, beside its multiple by X^4 = 11. A product with it has no terms to
// fold back, which saves 6 of 26 wide multiplications.
struct Multiplier {
    Ext plain, wrapped;

    INLINE static Multiplier of(Ext plain) { return {plain, plain * Fp{FP_NON_RESIDUE}}; }

    // Adds the product with `value` to `sum`. An empty sum needs less settling.
    INLINE void add_to(Dot<Fp>& sum, Ext value, bool is_empty = false) const {
        UNROLL
        for (int k = 0; k < 4; k++) {
            UNROLL
            for (int i = 0; i < 4; i++) {
                sum.c[k] = product((i <= k ? plain : wrapped).c[(k - i) & 3], value.c[i], sum.c[k]);
                if (i == 3 || (i == 1 && !is_empty))
                    sum.c[k] = settle(sum.c[k]);
            }
        }
    }
    INLINE void add_to(Dot<Fp>& sum, Fp value, bool = false) const { sum.add(plain, value); }

    INLINE Dot<Fp> times(Ext value) const {
        Dot<Fp> sum;
        add_to(sum, value, true);
        return sum;
    }
};

// Node `index` once the two variables above its lowest bit are bound. That bit tells a left child
// from a right one, and is not a variable of the sumcheck. The weights of the four corners sum
// to 1.
template <class Source>
INLINE Fraction<Ext> bound_node(const Level& level, const Binding& binding, u32 index) {
    Fraction<typename Source::Numerator> nodes[4];
    UNROLL
    for (u32 i = 0; i < 4; i++)
        nodes[i] = Source::node(level, (index >> 1 << 3) | i << 1 | (index & 1));
    Dot<Fp> p, q;
    UNROLL
    for (u32 i = 0; i < 3; i++) {
        const Multiplier weight = {binding.plain[i], binding.wrapped[i]};
        weight.add_to(p, nodes[i + 1].p - nodes[0].p, i == 0);
        weight.add_to(q, nodes[i + 1].q - nodes[0].q, i == 0);
    }
    return {lift(nodes[0].p) + p.value(), nodes[0].q + q.value()};
}

template <class Source, bool BIND>
INLINE Fraction<Ext> node_of(const Level& level, const Binding& binding, u32 index) {
    if (BIND)
        return bound_node<Source>(level, binding, index);
    const auto node = Source::node(level, index);
    return {lift(node.p), node.q};
}
