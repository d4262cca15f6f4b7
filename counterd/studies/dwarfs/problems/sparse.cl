// y = A x. One item for each row, with four sums so that the gathers overlap.
__kernel void spmv(__global const int *RESTRICT starts, __global const int *RESTRICT columns,
                   __global const float *RESTRICT values, __global const float *RESTRICT x,
                   __global float *RESTRICT y, int rows) {
    int row = get_global_id(0);
    if (row >= rows) return;
    int at = starts[row], end = starts[row + 1];
    float sum[4] = {0, 0, 0, 0};
    for (; at + 4 <= end; at += 4)
#pragma unroll
        for (int k = 0; k < 4; k++) sum[k] += (values + at)[k] * x[(columns + at)[k]];
    for (; at < end; at++) sum[0] += values[at] * x[columns[at]];
    y[row] = (sum[0] + sum[1]) + (sum[2] + sum[3]);
}
