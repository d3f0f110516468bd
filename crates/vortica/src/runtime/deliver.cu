// readback[i] = the sum of tally i over its copies, mod p. The tallies become zero for the next
// round.

KERNEL(deliver, Deliver, 256, 1) {
    if (thread_index() < 4 * p.count) {
        u64 *word = (u64*)p.sums.first + thread_index(), sum = 0;
        const u64 stride = 4 * (u64)p.sums.stride;
#pragma unroll 8
        for (u32 copy = 0; copy < p.sums.copies; copy++)
            sum += word[copy * stride];
        for (u32 copy = 0; copy < p.sums.copies; copy++)
            word[copy * stride] = 0;
        ((Fp*)p.readback)[thread_index()] = {(u32)(sum % P)};
    }
    signal_completion(p.completion);
}
