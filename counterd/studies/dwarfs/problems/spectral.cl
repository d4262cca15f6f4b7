// An n by n plane of real parts, then one of imaginary parts. Neighbouring items take
// neighbouring columns, so every access is contiguous; a transpose brings the rows to the columns.
#define TILE 16

// One radix-4 Stockham pass down all columns. `span` is the length of the transforms so far.
__kernel void fft_pass(__global const float *RESTRICT in, __global float *RESTRICT out,
                       __global const float *RESTRICT roots, int n, int span) {
    size_t column = get_global_id(0);
    int butterfly = get_global_id(1);
    if (column >= n) return;
    int k = butterfly & (span - 1), turn = k * (n / 4 / span), plane = n * n;
    float re[4], im[4];
#pragma unroll
    for (int r = 0; r < 4; r++) {
        __global const float *row = in + (butterfly + r * (n / 4)) * n;
        float x = row[column], y = (row + plane)[column];
        float c = roots[2 * r * turn], s = roots[2 * r * turn + 1];
        re[r] = x * c - y * s;
        im[r] = x * s + y * c;
    }
    __global float *to_re = out + (4 * (butterfly - k) + k) * n + column, *to_im = to_re + plane;
    int step = span * n;
    to_re[0] = (re[0] + re[2]) + (re[1] + re[3]);
    to_im[0] = (im[0] + im[2]) + (im[1] + im[3]);
    to_re[step] = (re[0] - re[2]) + (im[1] - im[3]);
    to_im[step] = (im[0] - im[2]) - (re[1] - re[3]);
    to_re[2 * step] = (re[0] + re[2]) - (re[1] + re[3]);
    to_im[2 * step] = (im[0] + im[2]) - (im[1] + im[3]);
    to_re[3 * step] = (re[0] - re[2]) - (im[1] - im[3]);
    to_im[3 * step] = (im[0] - im[2]) + (re[1] - re[3]);
}

// Each item turns TILE values of a column into a piece of a row: one whole cache line.
__kernel void fft_transpose(__global const float *RESTRICT in, __global float *RESTRICT out, int n) {
    size_t column = get_global_id(0);
    int first = get_global_id(1) * TILE;
    if (column >= n) return;
    int plane = first < n ? 0 : n;
    __global float *to = out + (plane + column) * n + first - plane;
#pragma unroll
    for (int r = 0; r < TILE; r++) to[r] = (in + (first + r) * n)[column];
}
