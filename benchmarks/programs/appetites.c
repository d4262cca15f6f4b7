// Jobs whose need of memory is known. Usage: appetites MODE MIB [SECONDS [FILE]]
// Each needs MIB mebibytes at its peak, but `cache` and `mapfile` next to none, and `grow` any.
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MIB = 1 << 20, WORKERS = 4 };
static size_t bytes;
static useconds_t held_us;
static char *common;

static char *take(size_t size, int flags) {
    return memset(mmap(0, size, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS, -1, 0), 1, size);
}

static void fill(int fd) {
    static char block[MIB / 16];
    for (size_t done = 0; done < bytes; done += sizeof block)
        if (write(fd, block, sizeof block) < 0) exit(1);
}

static void nothing(void) {}
static void own_private(void) { take(bytes / WORKERS, MAP_PRIVATE); }
static void own_shared(void) { take(bytes / WORKERS, MAP_SHARED); }
static void write_common(void) { memset(common, 2, bytes); }
static void copy_common(void) { memset(common, 2, bytes / (WORKERS + 1)); }

// The workers hold their memory at the same time, however slowly they come by it.
static void pool(void (*work)(void)) {
    int ready[2];
    char none;
    if (pipe(ready)) exit(1);
    for (int i = 0; i < WORKERS; i++)
        if (!fork()) {
            work();
            close(ready[1]);
            if (read(ready[0], &none, 1) == 0) usleep(held_us);
            _exit(0);
        }
    close(ready[1]);
    while (wait(0) > 0) {}
}

int main(int count, char **words) {
    const char *mode = words[1], *file = count > 4 ? words[4] : "";
    bytes = atol(words[2]) * MIB;
    held_us = (count > 3 ? atof(words[3]) : 1) * 1e6;
#define IS(name) (!strcmp(mode, name))
    if (IS("fork")) take(bytes, MAP_PRIVATE), pool(nothing);
    else if (IS("handover")) {  // the parent frees what its workers keep
        common = take(bytes, MAP_PRIVATE);
        for (int i = 0; i < WORKERS; i++)
            if (!fork()) usleep(held_us), _exit(0);
        munmap(common, bytes);
        while (wait(0) > 0) {}
    } else if (IS("copies")) common = take(bytes / (WORKERS + 1), MAP_PRIVATE), pool(copy_common);
    else if (IS("private")) pool(own_private);
    else if (IS("ownshared")) pool(own_shared);
    else if (IS("oneshared")) common = take(bytes, MAP_SHARED), pool(write_common);
    else if (IS("memfd")) fill(memfd_create("appetite", 0)), usleep(held_us);
    else if (IS("sysv")) {
        int id = shmget(IPC_PRIVATE, bytes, 0600);
        shmdt(memset(shmat(id, 0, 0), 1, bytes));
        usleep(held_us);
        shmctl(id, IPC_RMID, 0);
    } else if (IS("shmfile") || IS("cache")) {
        int fd = open(file, O_WRONLY | O_CREAT, 0600);
        fill(fd), close(fd), usleep(held_us), unlink(file), usleep(held_us / 2);
    } else if (IS("mapfile")) {
        int fd = open(file, O_RDWR | O_CREAT, 0600);
        fill(fd);
        volatile char *mapped = mmap(0, bytes, PROT_READ, MAP_SHARED, fd, 0);
        for (size_t at = 0; at < bytes; at += 4096) (void)mapped[at];
        usleep(held_us), unlink(file);
    } else if (IS("spike")) {
        usleep(held_us / 2), munmap(take(bytes, MAP_PRIVATE), bytes), usleep(held_us / 2);
    } else if (IS("spikes")) {
        useconds_t rest_us = held_us;
        usleep(rest_us), held_us = 150000, pool(own_private), usleep(rest_us / 2);
    } else if (IS("late")) usleep(held_us), take(bytes, MAP_PRIVATE);
    else if (IS("hold")) take(bytes, MAP_PRIVATE), usleep(held_us);
    else if (IS("killed")) take(bytes, MAP_PRIVATE), usleep(held_us), raise(SIGKILL);
    else if (IS("grow")) for (;;) take(bytes, MAP_PRIVATE), usleep(held_us);
    else return 2;
}
