/* network_files KIND FOLDER SECONDS FILE: one kind of work in a folder. `read` reads FILE there. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static char block[1 << 20];

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static long checked(long result) {
    if (result < 0) {
        perror("network_files");
        exit(1);
    }
    return result;
}

int main(int argc, char **argv) {
    if (argc != 5) return 2;
    const char *kind = argv[1];
    double end = now() + atof(argv[3]);
    char name[64];
    struct stat about;
    checked(chdir(argv[2]));
    for (int round = 0; now() < end; round++) {
        if (!strcmp(kind, "read")) {
            int fd = checked(open(argv[4], O_RDONLY));
            while (now() < end && checked(read(fd, block, 1 << 16))) {}
            posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
            close(fd);
            continue;
        }
        snprintf(name, sizeof name, "%d.%d", getpid(), round);
        int fd = checked(open(name, O_WRONLY | O_CREAT, 0600));
        if (!strcmp(kind, "write")) checked(write(fd, block, sizeof block));
        while (!strcmp(kind, "fsync") && now() < end) {
            checked(write(fd, block, 4096));
            checked(fsync(fd));
        }
        checked(close(fd));
        checked(stat(name, &about));
        checked(unlink(name));
    }
}
