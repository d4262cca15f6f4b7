// The pull of all bodies on each. `bodies` holds all x, all y, all z, then all masses.
// A group loads a tile of them into local memory, and each item sums over it.
#define TILE 256

__kernel void gravity(__global const float *RESTRICT bodies, __global float *RESTRICT pull, int n,
                      float softening) {
    __local float tile[4][TILE];
    int me = min((int)get_global_id(0), n - 1);
    float x = bodies[me], y = bodies[n + me], z = bodies[2 * n + me], ax = 0, ay = 0, az = 0;
    for (int first = 0; first < n; first += TILE) {
        for (int i = get_local_id(0); i < 4 * TILE; i += GROUP)
            tile[i / TILE][i % TILE] = bodies[i / TILE * n + first + i % TILE];
        barrier(CLK_LOCAL_MEM_FENCE);
#pragma clang loop vectorize(enable)
        for (int j = 0; j < TILE; j++) {
            float dx = tile[0][j] - x, dy = tile[1][j] - y, dz = tile[2][j] - z;
            float inverse = rsqrt(dx * dx + dy * dy + dz * dz + softening);
            float strength = tile[3][j] * inverse * inverse * inverse;
            ax += dx * strength, ay += dy * strength, az += dz * strength;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (get_global_id(0) < n) pull[me] = ax, pull[n + me] = ay, pull[2 * n + me] = az;
}
