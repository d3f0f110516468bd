// Reads a message of any length and reveals its Keccak-256 digest.
#include "guest.h"

#define RATE_BYTES 136
#define DIGEST_WORDS 8

static uint32_t state[50];

int main(void) {
    uint32_t left = next_input();
    for (; left >= RATE_BYTES; left -= RATE_BYTES) {
        for (uint32_t i = 0; i < RATE_BYTES / 4; i++) {
            state[i] ^= read_word();
        }
        keccak_f(state);
    }

    // The last block holds what is left of the message, then the padding bits 1 0...0 1.
    for (uint32_t i = 0; 4 * i < left; i++) {
        state[i] ^= read_word();
    }
    state[left / 4] ^= 1u << (8 * (left % 4));
    state[RATE_BYTES / 4 - 1] ^= 1u << 31;
    keccak_f(state);

    for (uint32_t i = 0; i < DIGEST_WORDS; i++) {
        reveal(i, state[i]);
    }
    return 0;
}
