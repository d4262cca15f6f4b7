// Programs whose samples suggest another limit than they have. Each runs for a second of CPU time.
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static volatile int done;
static long count;

static void *yield(void *unused) {
    while (clock() < CLOCKS_PER_SEC) for (int i = 0; i < 1000; i++) sched_yield();
    return unused;
}

static void spread(void) {
    long gap = 1000000 + 8;
    double *heap = malloc(64 * gap * sizeof *heap), *volatile places[64], sum = 0;
    memset(heap, 1, 64 * gap);
    for (int i = 0; i < 64; i++) *(places[i] = heap + i * gap) = i;
    while (clock() < CLOCKS_PER_SEC)
        for (int turn = 0; turn < 10000; turn++) for (int i = 0; i < 64; i++) sum += *places[i];
    done = sum > 0;
}

int main(int given, char **words) {
    pthread_t other;
    if (given < 2) return 2;
    if (!strcmp(words[1], "spread")) spread();
    if (!strcmp(words[1], "yield")) pthread_create(&other, 0, yield, 0), pthread_join(other, 0);
    if (!strcmp(words[1], "alone"))
        while (clock() < CLOCKS_PER_SEC)
            for (int i = 0; i < 100000; i++) __atomic_fetch_add(&count, 1, __ATOMIC_SEQ_CST);
}
