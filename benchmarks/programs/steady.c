/* steady KIND SECONDS: repeat one piece of work, and print a line for each second with the mean time
   that a piece took. For `compute` the time is in units of that moment's fastest piece, so that
   only interruptions count, and the processor's clock rate does not. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static int there[2], back[2];
static char block[4096];
static volatile double sink;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

static void *nothing(void *unused) { return unused; }
static void *idle(void *unused) { for (;;) pause(); return unused; }

static double compute(void) {
    double fastest = 1, start = now(), last = start;
    for (int piece = 0; piece < 100; piece++) {
        double x = sink;
        for (int i = 0; i < 20000; i++) x = x * 0.999 + 0.001;
        sink = x;
        double end = now();
        if (end - last < fastest) fastest = end - last;
        last = end;
    }
    return (last - start) / (100 * fastest);
}

static void work(const char *kind) {
    pthread_t thread;
    for (int i = 0; i < 20; i++)
        if (!strcmp(kind, "switch")) {
            if (write(there[1], block, 1) + read(back[0], block, 1) != 2) exit(1);
        } else if (!strcmp(kind, "pipe")) {
            if (write(there[1], block, sizeof block) < 0) exit(1);
        } else if (!strcmp(kind, "fork")) {
            fork() ? (void)wait(NULL) : _exit(0);
        } else {
            pthread_create(&thread, NULL, nothing, NULL);
            pthread_join(thread, NULL);
        }
}

int main(int count, char **arguments) {
    if (count != 3 || pipe(there) || pipe(back)) return 2;
    const char *kind = arguments[1];
    int computes = !strcmp(kind, "compute") || !strcmp(kind, "idle-threads");
    int echoes = !strcmp(kind, "switch");
    if ((echoes || !strcmp(kind, "pipe")) && !fork()) {
        close(there[1]);
        while (read(there[0], block, sizeof block) > 0 && (!echoes || write(back[1], block, 1))) {}
        return 0;
    }
    pthread_t thread;
    for (int i = 0; !strcmp(kind, "idle-threads") && i < 2000; i++)
        if (pthread_create(&thread, NULL, idle, NULL)) return 1;
    for (int second = 0; second < atoi(arguments[2]); second++) {
        double start = now(), sum = 0;
        long pieces = 0;
        for (; now() < start + 1; pieces++) computes ? (void)(sum += compute()) : work(kind);
        printf("%.9g\n", computes ? sum / pieces : (now() - start) / pieces / 20);
        fflush(stdout);
    }
    return 0;
}
