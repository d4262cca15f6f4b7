/* vfork_wait SECONDS: waits in state D and outside iowait, as a call to an NFS server does. */
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv) {
    if (argc != 2) return 2;
    if (!vfork()) {
        sleep(atoi(argv[1]));
        _exit(0);
    }
    wait(0);
}
