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

// A value once two variables are bound, from its values on their four corners, in order. The
// weights of the corners sum to 1.
template <class T>
struct Bound {
    T first;
    Dot<Fp> others;

    INLINE void add(const Binding& binding, u32 corner, T value) {
        if (corner == 0) {
            first = value;
        } else {
            const Multiplier weight = {binding.plain[corner - 1], binding.wrapped[corner - 1]};
            weight.add_to(others, value - first, corner == 1);
        }
    }

    INLINE Ext value() const { return lift(first) + others.value(); }
};

// Node `index` once the two variables above its lowest bit are bound. That bit tells a left child
// from a right one, and is not a variable of the sumcheck.
template <class Source>
INLINE Fraction<Ext> bound_node(const Level& level, const Binding& binding, u32 index) {
    Fraction<typename Source::Numerator> nodes[4];
    UNROLL
    for (u32 i = 0; i < 4; i++)
        nodes[i] = Source::node(level, (index >> 1 << 3) | i << 1 | (index & 1));
    Bound<typename Source::Numerator> p;
    Bound<Ext> q;
    UNROLL
    for (u32 i = 0; i < 4; i++) {
        p.add(binding, i, nodes[i].p);
        q.add(binding, i, nodes[i].q);
    }
    return {p.value(), q.value()};
}

template <class Source, bool BIND>
INLINE Fraction<Ext> node_of(const Level& level, const Binding& binding, u32 index) {
    if (BIND)
        return bound_node<Source>(level, binding, index);
    const auto node = Source::node(level, index);
    return {lift(node.p), node.q};
}

// The node two levels above the four from 4 · `index` on.
template <class T>
INLINE Fraction<Ext> grandparent(const Level& level, u32 index) {
    return Paired<T>::node(level, 2 * index) + Paired<T>::node(level, 2 * index + 1);
}
