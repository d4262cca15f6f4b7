/* Each rank has MIB mebibytes of its own, and all write one window as large: window_mpi MIB. */
#include <mpi.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(int count, char **arguments) {
    MPI_Aint bytes = atol(arguments[1]) << 20, size;
    int rank, unit;
    char *common;
    MPI_Win window;
    MPI_Init(&count, &arguments);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Win_allocate_shared(rank ? 0 : bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &common, &window);
    MPI_Win_shared_query(window, 0, &size, &unit, &common);
    char *volatile own = memset(malloc(bytes), 1, bytes);
    memset(common, *own, bytes);
    MPI_Barrier(MPI_COMM_WORLD);
    usleep(1500000);
    MPI_Win_free(&window);
    MPI_Finalize();
}
