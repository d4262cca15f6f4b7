// Counts the ways to finish each started board. A board is three masks of attacked columns:
// straight down, and along the two diagonals.
#define MOST_ROWS 16

__kernel void queens(__global const uint *RESTRICT boards, __global int *RESTRICT counts, int count,
                     int n) {
    int board = get_global_id(0);
    if (board >= count) return;
    uint all = (1u << n) - 1, stack[MOST_ROWS][4];
    uint columns = boards[board], left = boards[count + board], right = boards[2 * count + board];
    uint open = all & ~(columns | left | right);
    int depth = 0, solutions = 0;
    while (open || depth) {
        if (!open) {
            uint *saved = stack[--depth];
            open = saved[0], columns = saved[1], left = saved[2], right = saved[3];
        }
        uint queen = open & -open, *saved = stack[depth];
        open ^= queen;
        saved[0] = open, saved[1] = columns, saved[2] = left, saved[3] = right;
        depth += open != 0;  // a row with no other choice is never returned to
        columns |= queen, left = (left | queen) << 1, right = (right | queen) >> 1;
        solutions += columns == all;
        open = all & ~(columns | left | right);
    }
    counts[board] = solutions;
}
