// One level of a breadth-first search. Items that reach the same vertex write the same depth.
#define UNSEEN 255

__kernel void bfs_level(__global const int *RESTRICT starts, __global const int *RESTRICT targets,
                        __global uchar *depths, __global int *deepest, int n, int depth) {
    int vertex = get_global_id(0);
    if (vertex >= n || depths[vertex] != depth) return;
    int found = 0;
    for (int edge = starts[vertex], end = starts[vertex + 1]; edge < end; edge++)
        if (depths[targets[edge]] == UNSEEN) depths[targets[edge]] = depth + 1, found = 1;
    if (found && *deepest <= depth) *deepest = depth + 1;
}
