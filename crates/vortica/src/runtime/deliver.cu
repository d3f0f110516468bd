// mail[i] = tallies[i] mod p, and tallies[i] = 0 for the next round.

KERNEL(deliver, Deliver, 256, 1) {
    for (u64 i = thread_index(); i < p.count; i += thread_count()) {
        const Tally sums = p.tallies[i];
        p.tallies[i] = {};
        p.mail[i] = {{{(u32)(sums.c[0] % P)},
                      {(u32)(sums.c[1] % P)},
                      {(u32)(sums.c[2] % P)},
                      {(u32)(sums.c[3] % P)}}};
    }
    post(p.post);
}
