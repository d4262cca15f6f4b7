/* A pointer chase through 128 MiB that is memory-bound under an emulator too: long_chase SECONDS.
   QEMU takes interrupts only between blocks of up to 512 instructions, so the loop is longer.
   Its length must not divide the cycle's, or those few places would see the same addresses. */
#include <stdlib.h>
#include <time.h>

#define LINES 131071 /* a prime, of which 48271 is a primitive root */
#define X4(step) step step step step

struct line {
    struct line *next;
    char rest[1016];
};

int main(int count, char **arguments) {
    struct line *lines = malloc(LINES * sizeof *lines), *at = lines + 1;
    for (size_t i = 0; i < LINES; i++) lines[i].next = &lines[i * 48271 % LINES];
    while (clock() < atof(arguments[count - 1]) * CLOCKS_PER_SEC) {
        for (int i = 0; i < 100; i++) {
            X4(X4(X4(X4(X4(X4(at = at->next;))))))
        }
    }
    return at == NULL;
}
