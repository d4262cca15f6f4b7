// One step of speckle-reducing anisotropic diffusion (Yu and Acton, 2002) on an n by n image.
// Beyond an edge the image repeats the edge.
#define DIFFERENCES                                                                   \
    size_t column = get_global_id(0);                                                 \
    int row = get_global_id(1);                                                       \
    if (column >= n) return;                                                          \
    int up = max(row - 1, 0) * n, down = min(row + 1, n - 1) * n, here = row * n;     \
    __global const float *pixel = image + here + column;                              \
    float north = (image + up)[column] - *pixel, south = (image + down)[column] - *pixel; \
    float west = column > 0 ? pixel[-1] - *pixel : 0, east = column < n - 1 ? pixel[1] - *pixel : 0

__kernel void srad_coefficients(__global const float *RESTRICT image,
                                __global float *RESTRICT coefficients, int n, float speckle) {
    DIFFERENCES;
    float gradient = north * north + south * south + west * west + east * east;
    float laplacian = north + south + west + east, mean = *pixel + 0.25f * laplacian;
    float variation = (0.5f * gradient - 0.0625f * laplacian * laplacian) / (mean * mean);
    float c = speckle * (1 + speckle) / (speckle * speckle + variation);
    (coefficients + here)[column] = c < 0 ? 0 : c > 1 ? 1 : c;
}

__kernel void srad_diffuse(__global const float *RESTRICT image,
                           __global const float *RESTRICT coefficients,
                           __global float *RESTRICT next, int n, float rate) {
    DIFFERENCES;
    __global const float *c = coefficients + here + column;
    float flow = *c * (north + west) + (coefficients + down)[column] * south +
                 (column < n - 1 ? c[1] : 0) * east;
    (next + here)[column] = *pixel + 0.25f * rate * flow;
}
