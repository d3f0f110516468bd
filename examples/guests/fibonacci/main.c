// Reads n, four bytes little-endian, and reveals the n-th Fibonacci number modulo 2^64 in the
// first eight public values. Exits with code 1 if the input has another length.
#include "guest.h"

int main(void) {
    if (next_input() != 4) {
        return 1;
    }
    uint64_t current = 0, next = 1;
    for (uint32_t n = read_word(); n > 0; n--) {
        uint64_t sum = current + next;
        current = next;
        next = sum;
    }
    reveal(0, (uint32_t)current);
    reveal(1, (uint32_t)(current >> 32));
    return 0;
}
