// Right-looking LU without pivoting, in place. `at` is the first row and column of this step.
#define BLOCK 32
#define TILE_ROWS 4
#define TILE_COLUMNS 16

// One group of BLOCK items, one for each column.
__kernel void lu_diagonal(__global float *a, int n, int at) {
    __local float block[BLOCK][BLOCK];
    int column = get_local_id(0);
    a += at * n + at;
    for (int row = 0; row < BLOCK; row++) block[row][column] = a[row * n + column];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int k = 0; k < BLOCK - 1; k++) {
        float ratio = column > k ? block[k][column] / block[k][k] : 0;
        for (int row = k + 1; row < BLOCK; row++)
            if (column > k) block[row][column] -= block[row][k] * ratio;
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    for (int row = 0; row < BLOCK; row++)
        a[row * n + column] = block[row][column] / (row > column ? block[column][column] : 1);
}

// Triangular solves: in row 0 of the launch a column of U, in row 1 a row of L.
__kernel void lu_border(__global float *a, int n, int at) {
    __local float triangle[BLOCK][BLOCK];
    int other = BLOCK + get_global_id(0), is_lower = get_global_id(1);
    int along = is_lower ? 1 : n, across = is_lower ? n : 1;
    a += at * n + at;
    for (int i = get_local_id(0); i < BLOCK * BLOCK; i += GROUP)
        triangle[i / BLOCK][i % BLOCK] = a[i % BLOCK * along + i / BLOCK * across];
    barrier(CLK_LOCAL_MEM_FENCE);
    if (at + other < n) {
        __global float *line = a + other * across;
        float x[BLOCK];
#pragma unroll
        for (int i = 0; i < BLOCK; i++) x[i] = line[i * along];
#pragma unroll
        for (int k = 0; k < BLOCK; k++) {
            if (is_lower) x[k] /= triangle[k][k];
            line[k * along] = x[k];
#pragma unroll
            for (int i = k + 1; i < BLOCK; i++) x[i] -= triangle[k][i] * x[k];
        }
    }
}

// Subtracts L times U from the rest. Each item keeps a tile in registers.
__kernel void lu_update(__global float *a, int n, int at) {
    int across = (n - at - BLOCK) / TILE_COLUMNS, item = get_global_id(0);
    int row = BLOCK + item / across * TILE_ROWS, column = BLOCK + item % across * TILE_COLUMNS;
    if (at + row >= n) return;
    a += at * n + at;
    __global float *left = a + row * n, *above = a + column, *tile = left + column;
    float sum[TILE_ROWS][TILE_COLUMNS];
#pragma unroll
    for (int r = 0; r < TILE_ROWS; r++)
#pragma unroll
        for (int c = 0; c < TILE_COLUMNS; c++) sum[r][c] = (tile + r * n)[c];
    for (int k = 0; k < BLOCK; k++, above += n)
#pragma unroll
        for (int r = 0; r < TILE_ROWS; r++)
#pragma unroll
            for (int c = 0; c < TILE_COLUMNS; c++) sum[r][c] -= (left + r * n)[k] * above[c];
#pragma unroll
    for (int r = 0; r < TILE_ROWS; r++)
#pragma unroll
        for (int c = 0; c < TILE_COLUMNS; c++) (tile + r * n)[c] = sum[r][c];
}
