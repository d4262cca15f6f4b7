// Needleman-Wunsch scores, with a first row and column that are given. Each item fills one tile
// of an antidiagonal of tiles, keeping the row above in registers.
#define TILE 16
#define ALPHABET 20

__kernel void align_diagonal(__global int *scores, __global const uchar *RESTRICT down,
                             __global const uchar *RESTRICT across,
                             __global const int *RESTRICT similarity, int n, int gap, int diagonal) {
    int tiles = n / TILE, tile_row = max(0, diagonal - tiles + 1) + get_global_id(0);
    if (tile_row > diagonal || tile_row >= tiles) return;
    int top = tile_row * TILE, left = (diagonal - tile_row) * TILE;
    __global int *row = scores + top * (n + 1) + left;
    int above[TILE + 1];
#pragma unroll
    for (int c = 0; c <= TILE; c++) above[c] = row[c];
    for (int r = 0; r < TILE; r++) {
        __global const int *matches = similarity + down[top + r] * ALPHABET;
        row += n + 1;
        int score = row[0];
#pragma unroll
        for (int c = 0; c < TILE; c++) {
            int best = max(above[c] + matches[across[left + c]], above[c + 1] - gap);
            above[c] = score;
            row[c + 1] = score = max(best, score - gap);
        }
        above[TILE] = score;
    }
}
