// One finite-volume step of the Euler equations, with Rusanov's flux and each cell's own time step.
// A cell holds density, two momenta and energy. A normal is as long as its edge.
#define GAMMA 1.4f

// Writes the flux through the edge, and returns the fastest wave's speed times the edge's length.
HELPER float edge_flux(const float *u, float nx, float ny, float *flux) {
    float volume = 1 / u[0], across = (u[1] * nx + u[2] * ny) * volume;
    float pressure = (GAMMA - 1) * (u[3] - 0.5f * (u[1] * u[1] + u[2] * u[2]) * volume);
    flux[0] = u[0] * across;
    flux[1] = u[1] * across + pressure * nx;
    flux[2] = u[2] * across + pressure * ny;
    flux[3] = (u[3] + pressure) * across;
    return fabs(across) + sqrt(GAMMA * pressure * volume * (nx * nx + ny * ny));
}

__kernel void euler_step(__global const float *RESTRICT cells, __global float *RESTRICT next,
                         __global const int *RESTRICT neighbours,
                         __global const float *RESTRICT normals, int n, float courant) {
    int cell = get_global_id(0);
    if (cell >= n) return;
    float own[4], other[4], own_flux[4], other_flux[4], outflow[4] = {0, 0, 0, 0}, speeds = 0;
#pragma unroll
    for (int k = 0; k < 4; k++) own[k] = cells[4 * cell + k];
#pragma unroll
    for (int edge = 0; edge < 3; edge++) {
        int neighbour = neighbours[edge * n + cell];
        float nx = normals[edge * n + cell], ny = normals[(3 + edge) * n + cell];
#pragma unroll
        for (int k = 0; k < 4; k++) other[k] = cells[4 * neighbour + k];
        float speed = max(edge_flux(own, nx, ny, own_flux), edge_flux(other, nx, ny, other_flux));
        speeds += speed;
#pragma unroll
        for (int k = 0; k < 4; k++)
            outflow[k] += 0.5f * (own_flux[k] + other_flux[k] - speed * (other[k] - own[k]));
    }
#pragma unroll
    for (int k = 0; k < 4; k++) next[4 * cell + k] = own[k] - courant / speeds * outflow[k];
}
