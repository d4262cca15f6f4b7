// Ordinary algorithms, each able to be its own twin: with less data, or with one input repeated.
// A call does a little work and returns how much. benchmarks/twins/compiled.py lists them.
#include <complex.h>
#include <math.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef struct { long bytes, repeats, turn, at; uint64_t seed; void *kept[8]; double sink; } State;
#define PROGRAM(name) double name(State *s)
#define FOR(i, n) for (long i = 0; i < (n); i++)
#define INNER(i, n) for (long i = 1; i < (n) - 1; i++)

State *begin(long bytes, long repeats) {
    State *s = calloc(1, sizeof *s);
    s->bytes = bytes, s->repeats = repeats, s->seed = 1;
    return s;
}
void end(State *s) { FOR(i, 8) free(s->kept[i]); free(s); }
double step(State *s, double (*program)(State *)) {
    double work = 0;
    FOR(i, s->bytes < 1 << 20 ? 8 : 1) {
        if (s->repeats) s->seed = 1;
        work += program(s);
        s->turn++;
    }
    return work;
}
static inline uint32_t draw(State *s) {
    return (s->seed = s->seed * 6364136223846793005 + 1442695040888963407) >> 32;
}
static inline uint32_t below(State *s, uint64_t n) { return draw(s) * n >> 32; }
#define KEPT(name, type, value) static type *name(State *s, int slot, long n) { \
    if (s->kept[slot]) return s->kept[slot]; \
    type *p = s->kept[slot] = malloc(n * sizeof *p); \
    State own = {.seed = slot + 7}, *r = &own; (void)r; \
    FOR(i, n) p[i] = value; \
    return p; }
KEPT(doubles, double, 0.5 + draw(r) * 0x1p-32)
KEPT(floats, float, 0.5 + draw(r) * 0x1p-32)
KEPT(places, int, below(r, n))
KEPT(ascending, int, 2 * i)
static long side(State *s, long each) { return (long)sqrt(s->bytes / each) | 1; }
static long edge(State *s, long each) { return (long)cbrt(s->bytes / each) | 1; }
static long power(State *s, long each) { return 1L << (int)log2(s->bytes / each); }

// Stencils
PROGRAM(jacobi) {
    long n = side(s, 16);
    double *a = doubles(s, s->turn & 1, n * n), *b = doubles(s, ~s->turn & 1, n * n);
    INNER(i, n) INNER(j, n)
        b[i * n + j] = 0.25 * (a[i * n + j - 1] + a[i * n + j + 1] + a[i * n + j - n] + a[i * n + j + n]);
    return (n - 2) * (n - 2);
}
PROGRAM(heat) {
    long n = s->bytes < 1 << 20 ? 6 : edge(s, 16), w = 256, m = s->bytes / 16 / w / n + 3;
    double *a = doubles(s, 0, n * m * w), *b = doubles(s, 1, n * m * w);
    INNER(i, m) INNER(j, n) INNER(k, w) {
        long c = (i * n + j) * w + k;
        b[c] = a[c] + 0.1 * (a[c - 1] + a[c + 1] + a[c - w] + a[c + w] + a[c - n * w] + a[c + n * w] - 6 * a[c]);
    }
    return (m - 2) * (n - 2);
}
PROGRAM(seidel) {
    long n = side(s, 8);
    double *a = doubles(s, 0, n * n);
    INNER(i, n) INNER(j, n)
        a[i * n + j] = (a[i * n + j - 1] + a[i * n + j + 1] + a[i * n + j - n] + a[i * n + j + n]) / 4;
    return (n - 2) * (n - 2);
}
PROGRAM(wave) {
    long n = side(s, 16);
    float *u = floats(s, 0, n * n), *old = floats(s, 1, n * n), *v = floats(s, 2, n * n), *out = floats(s, 3, n * n);
    for (long i = 2; i < n - 2; i++) for (long c = i * n + 2; c < i * n + n - 2; c++)
        out[c] = 2 * u[c] - old[c] + v[c] * (-5 * u[c] + 1.33f * (u[c - 1] + u[c + 1] + u[c - n] + u[c + n])
                                            - 0.083f * (u[c - 2] + u[c + 2] + u[c - 2 * n] + u[c + 2 * n]));
    return (n - 4) * (n - 4);
}
PROGRAM(blur) {
    long n = side(s, 8);
    float *a = floats(s, 0, n * n), *b = floats(s, 1, n * n);
    INNER(i, n) INNER(j, n) {
        float *p = a + i * n + j;
        b[i * n + j] = (p[-n - 1] + p[-n] + p[1 - n] + p[-1] + p[0] + p[1] + p[n - 1] + p[n] + p[n + 1]) * (1.f / 9);
    }
    return (n - 2) * (n - 2);
}
PROGRAM(diffuse) {
    long n = s->bytes / 16;
    double *a = doubles(s, 0, n), *b = doubles(s, 1, n);
    INNER(i, n) b[i] = a[i] + 0.2 * (a[i - 1] - 2 * a[i] + a[i + 1]);
    return n;
}
PROGRAM(poisson) {
    long n = side(s, 24);
    double *u = doubles(s, 0, n * n), *f = doubles(s, 1, n * n), *v = doubles(s, 2, n * n), error = 0;
    INNER(i, n) INNER(j, n) {
        long c = i * n + j;
        v[c] = 0.25 * (u[c - 1] + u[c + 1] + u[c - n] + u[c + n] - 0.01 * f[c]);
        error += (v[c] - u[c]) * (v[c] - u[c]);
    }
    s->sink = error;
    return (n - 2) * (n - 2);
}
PROGRAM(red_black) {
    long n = side(s, 8);
    double *a = doubles(s, 0, n * n);
    FOR(colour, 2) INNER(i, n) for (long c = i * n + 1 + (i + colour) % 2; c < i * n + n - 1; c += 2)
        a[c] += 1.2 * (0.25 * (a[c - 1] + a[c + 1] + a[c - n] + a[c + n]) - a[c]);
    return (n - 2) * (n - 2);
}

// Sparse matrices
static int *pattern(State *s, int slot, long rows, long each, long band) {
    if (s->kept[slot]) return s->kept[slot];
    int *k = places(s, slot, rows * each);
    FOR(i, rows * each) k[i] = band ? (i / each + k[i] % band) % rows : k[i] % rows;
    return k;
}
static double compressed_rows(State *s, long each, long band) {
    long n = s->bytes / (12 * each + 20);
    int *k = pattern(s, 0, n, each, band), *starts = ascending(s, 4, n + 1);
    double *v = doubles(s, 1, n * each), *x = doubles(s, 2, n), *y = doubles(s, 3, n);
    if (!s->turn) FOR(i, n + 1) starts[i] = i * each;
    FOR(i, n) {
        double sum = 0;
        for (int j = starts[i]; j < starts[i + 1]; j++) sum += v[j] * x[k[j]];
        y[i] = sum;
    }
    return n;
}
PROGRAM(csr) { return compressed_rows(s, 8, 0); }
PROGRAM(csr_banded) { return compressed_rows(s, 27, 300); }
PROGRAM(coordinates) {
    long n = s->bytes / 176;
    int *i = pattern(s, 0, n, 10, 1), *j = pattern(s, 4, n, 10, 0);
    double *v = doubles(s, 1, n * 10), *x = doubles(s, 2, n), *y = doubles(s, 3, n);
    FOR(e, n * 10) y[i[e]] += v[e] * x[j[e]];
    return n;
}
PROGRAM(ellpack) {
    long n = s->bytes / 64;
    int *k = pattern(s, 0, n, 7, 0);
    float *v = floats(s, 1, n * 7), *x = floats(s, 2, n), *y = floats(s, 3, n);
    FOR(j, 7) FOR(i, n) y[i] += v[j * n + i] * x[k[j * n + i]];
    return n;
}
PROGRAM(csc) {
    long n = s->bytes / 160, each = 12 + (s->bytes < 0);
    int *k = pattern(s, 0, n, each, 0);
    double *v = doubles(s, 1, n * each), *x = doubles(s, 2, n), *y = doubles(s, 3, n);
    FOR(i, n) for (long j = i * each; j < (i + 1) * each; j++) y[k[j]] += v[j] * x[i];
    return n;
}
PROGRAM(gradients) {
    double work = compressed_rows(s, 14, 5000), *p = s->kept[2], *q = s->kept[3], dot = 0;
    long n = work;
    FOR(i, n) dot += p[i] * q[i];
    FOR(i, n) p[i] = 0.5 * p[i] + q[i] * (0.5 * n / dot);
    return work;
}

// Fourier transforms
static double complex *wave_of(State *s, int slot, long n) { return (double complex *)doubles(s, slot, 2 * n); }
static double complex *twiddles(State *s, long n) {
    double complex *w = wave_of(s, 7, n / 2);
    if (!s->turn) FOR(i, n / 2) w[i] = cexp(-2 * M_PI * I * i / n);
    return w;
}
static void reverse_bits(double complex *a, long n) {
    for (long i = 1, j = 0; i < n; i++) {
        long bit = n >> 1;
        for (; j & bit; bit >>= 1) j ^= bit;
        if (i < (j ^= bit)) { double complex t = a[i]; a[i] = a[j]; a[j] = t; }
    }
}
static double complex *fresh(State *s, long n) { return memcpy(wave_of(s, 1, n), wave_of(s, 0, n), 16 * n); }
PROGRAM(radix2) {
    long n = power(s, 32);
    double complex *a = fresh(s, n);
    reverse_bits(a, n);
    for (long m = 1; m < n; m *= 2) {
        double complex root = cexp(-M_PI * I / m);
        for (long i = 0; i < n; i += 2 * m) {
            double complex w = 1;
            FOR(j, m) { double complex u = a[i + j], v = a[i + j + m] * w; a[i + j] = u + v; a[i + j + m] = u - v; w *= root; }
        }
    }
    return n * log2(n);
}
PROGRAM(split_parts) {
    long n = power(s, 32);
    double *re = (double *)fresh(s, n), *im = re + n, *w = (double *)twiddles(s, n);
    for (long m = 1; m < n; m *= 2) for (long i = 0; i < n; i += 2 * m) FOR(j, m) {
        long p = i + j, q = p + m, k = j * (n / m);
        double x = re[q] * w[k] - im[q] * w[k + 1], y = re[q] * w[k + 1] + im[q] * w[k];
        re[q] = re[p] - x, im[q] = im[p] - y, re[p] += x, im[p] += y;
    }
    return n * log2(n);
}
PROGRAM(stockham) {
    long n = power(s, 32);
    double complex *x = fresh(s, n), *y = wave_of(s, 2, n), *w = twiddles(s, n), *t;
    for (long l = n / 2, m = 1; l; l /= 2, m *= 2, t = x, x = y, y = t) FOR(j, l) FOR(k, m) {
        double complex u = x[k + j * m], v = x[k + j * m + l * m];
        y[k + 2 * j * m] = u + v, y[k + 2 * j * m + m] = w[j * m] * (u - v);
    }
    return n * log2(n);
}
static void halves(double complex *out, double complex *in, double complex *w, long n, long gap) {
    if (n == 2) { out[0] = in[0] + in[gap], out[1] = in[0] - in[gap]; return; }
    halves(out, in, w, n / 2, 2 * gap), halves(out + n / 2, in + gap, w, n / 2, 2 * gap);
    FOR(k, n / 2) { double complex t = w[k * gap] * out[k + n / 2]; out[k + n / 2] = out[k] - t; out[k] += t; }
}
PROGRAM(recursive_fft) {
    long n = power(s, 32);
    halves(wave_of(s, 1, n), wave_of(s, 0, n), twiddles(s, n), n, 1);
    return n * log2(n);
}
PROGRAM(by_frequency) {
    long n = power(s, 16);
    struct pair { float re, im; } *a = memcpy(floats(s, 1, 2 * n), floats(s, 0, 2 * n), 8 * n);
    for (long m = n / 2; m; m /= 2) {
        float c = cos(M_PI / m), d = -sin(M_PI / m);
        for (struct pair *p = a; p < a + n; p += 2 * m) {
            float x = 1, y = 0, t;
            FOR(j, m) {
                float re = p[j].re - p[j + m].re, im = p[j].im - p[j + m].im;
                p[j].re += p[j + m].re, p[j].im += p[j + m].im;
                p[j + m].re = re * x - im * y, p[j + m].im = re * y + im * x;
                t = x * c - y * d, y = x * d + y * c, x = t;
            }
        }
    }
    return n * log2(n);
}

// Pairs of bodies
PROGRAM(gravity) {
    long n = s->bytes / 32, i = s->turn % n;
    double *x = doubles(s, 0, n), *y = doubles(s, 1, n), *z = doubles(s, 2, n), *m = doubles(s, 3, n), a = 0, b = 0, c = 0;
    FOR(j, n) {
        double dx = x[j] - x[i], dy = y[j] - y[i], dz = z[j] - z[i], r2 = dx * dx + dy * dy + dz * dz + 1e-6;
        double f = m[j] / (r2 * sqrt(r2));
        a += f * dx, b += f * dy, c += f * dz;
    }
    s->sink = a + b + c;
    return n;
}
PROGRAM(planets) {
    long n = s->bytes / 56, i = s->turn % n;
    struct body { double x[3], v[3], m; } *p = (void *)doubles(s, 0, 7 * n);
    FOR(j, n) if (j != i) {
        double d[3], r2 = 0;
        FOR(k, 3) d[k] = p[i].x[k] - p[j].x[k], r2 += d[k] * d[k];
        double r = sqrt(r2), f = 1e-9 / (r * r * r);
        FOR(k, 3) p[i].v[k] -= d[k] * p[j].m * f, p[j].v[k] += d[k] * p[i].m * f;
    }
    return n;
}
PROGRAM(stars) {
    long n = s->bytes / 16, i = s->turn % n;
    struct star { float x, y, z, m; } *p = (void *)floats(s, 0, 4 * n);
    float a = 0, b = 0, c = 0;
    FOR(j, n) {
        float dx = p[j].x - p[i].x, dy = p[j].y - p[i].y, dz = p[j].z - p[i].z;
        float r = 1 / sqrtf(dx * dx + dy * dy + dz * dz + 0.01f), f = p[j].m * r * r * r;
        a += dx * f, b += dy * f, c += dz * f;
    }
    s->sink = a + b + c;
    return n;
}
PROGRAM(lennard_jones) {
    long n = s->bytes / 48, i = s->turn % n;
    double *x = doubles(s, 0, 3 * n), *f = doubles(s, 1, 3 * n);
    FOR(j, n) {
        double dx = x[3 * i] - x[3 * j], dy = x[3 * i + 1] - x[3 * j + 1], dz = x[3 * i + 2] - x[3 * j + 2];
        double r2 = 1 / (dx * dx + dy * dy + dz * dz + 0.5), r6 = r2 * r2 * r2, g = 48 * r2 * r6 * (r6 - 0.5);
        f[3 * j] -= g * dx, f[3 * j + 1] -= g * dy, f[3 * j + 2] -= g * dz;
    }
    return n;
}
PROGRAM(coulomb) {
    long n = s->bytes / 24, i = s->turn % n;
    double *x = doubles(s, 0, n), *y = doubles(s, 1, n), *q = doubles(s, 2, n), energy = 0;
    FOR(j, n) energy += q[i] * q[j] / sqrt((x[i] - x[j]) * (x[i] - x[j]) + (y[i] - y[j]) * (y[i] - y[j]) + 0.1);
    s->sink = energy;
    return n;
}

// Dense matrices: a row or a tile of the result a call
#define MATRICES long n = side(s, 24), i = s->turn % n; \
    double *a = doubles(s, 0, n * n), *b = doubles(s, 1, n * n), *c = doubles(s, 2, n * n)
PROGRAM(product_ijk) {
    MATRICES;
    FOR(j, n) { double sum = 0; FOR(k, n) sum += a[i * n + k] * b[k * n + j]; c[i * n + j] = sum; }
    return n * n;
}
PROGRAM(product_ikj) {
    MATRICES;
    FOR(k, n) FOR(j, n) c[i * n + j] += a[i * n + k] * b[k * n + j];
    return n * n;
}
PROGRAM(product_tiled) {
    MATRICES;
    long tiles = n / 48, top = i % tiles * 48, left = s->turn / tiles % tiles * 48;
    FOR(t, tiles) for (long r = top; r < top + 48; r++) for (long k = t * 48; k < t * 48 + 48; k++) {
        double x = a[r * n + k];
        for (long j = left; j < left + 48; j++) c[r * n + j] += x * b[k * n + j];
    }
    return tiles;
}
PROGRAM(matrix_vector) {
    long n = side(s, 4);
    float *a = floats(s, 0, n * n), *x = floats(s, 1, n), *y = floats(s, 2, n);
    FOR(i, n) { float sum = 0; FOR(j, n) sum += a[i * n + j] * x[j]; y[i] = sum; }
    return n * n;
}
PROGRAM(eliminate) {
    long n = side(s, 8);
    double *a = doubles(s, 0, n * n);
    for (long i = 1; i < n; i++) { double f = 1e-9 * a[i * n] / a[0]; for (long j = 1; j < n; j++) a[i * n + j] -= f * a[j]; }
    return n * n;
}
PROGRAM(cholesky_row) {
    MATRICES;
    FOR(j, n) { double sum = b[i * n + j]; FOR(k, j) sum -= a[i * n + k] * a[j * n + k]; c[i * n + j] = sum / a[j * n + j]; }
    return n * n;
}

// Sorting: short enough, in a core's own cache, for one input to be learnt
static int *unsorted(State *s, long *n) {
    int *a = places(s, 0, *n = s->bytes < 1 << 17 ? 400 : s->bytes / 8);
    FOR(i, *n) a[i] = draw(s) >> 1;
    return a;
}
#define SORT(name, call) PROGRAM(name) { long n; int *a = unsorted(s, &n); call; return n * log2(n); }
#define SWAP(x, y) do { int t = x; x = y; y = t; } while (0)
static void hoare(int *a, long n) {
    if (n < 2) return;
    long i = 0, j = n - 1;
    for (int pivot = a[n / 2];; i++, j--) {
        while (a[i] < pivot) i++;
        while (a[j] > pivot) j--;
        if (i >= j) break;
        SWAP(a[i], a[j]);
    }
    hoare(a, i), hoare(a + i, n - i);
}
static void lomuto(int *a, long n) {
    if (n < 2) return;
    long low = 0;
    FOR(i, n - 1) if (a[i] < a[n - 1]) { SWAP(a[i], a[low]); low++; }
    SWAP(a[low], a[n - 1]);
    lomuto(a, low), lomuto(a + low + 1, n - low - 1);
}
static void merge(int *a, int *spare, long n) {
    if (n < 2) return;
    long i = 0, j = n / 2, k = 0;
    merge(a, spare, j), merge(a + j, spare, n - j);
    while (i < n / 2 && j < n) if (a[i] <= a[j]) spare[k++] = a[i++]; else spare[k++] = a[j++];
    while (i < n / 2) spare[k++] = a[i++];
    FOR(m, k) a[m] = spare[m];
}
static void sift(int *a, long at, long n) {
    for (long child; (child = 2 * at + 1) < n; at = child) {
        if (child + 1 < n && a[child] < a[child + 1]) child++;
        if (a[at] >= a[child]) return;
        SWAP(a[at], a[child]);
    }
}
static void heap(int *a, long n) {
    for (long i = n / 2; i--;) sift(a, i, n);
    while (--n) { SWAP(a[0], a[n]); sift(a, 0, n); }
}
static void shell(int *a, long n) {
    for (long gap = n / 3; gap; gap = gap == 2 ? 1 : gap / 2.3) for (long i = gap, j; i < n; i++) {
        int x = a[i];
        for (j = i; j >= gap && a[j - gap] > x; j -= gap) a[j] = a[j - gap];
        a[j] = x;
    }
}
static int compare(const void *a, const void *b) { return (*(int *)a > *(int *)b) - (*(int *)a < *(int *)b); }
SORT(quicksort, hoare(a, n))
SORT(partition_sort, lomuto(a, n))
SORT(merge_sort, merge(a, places(s, 1, n), n))
SORT(heap_sort, heap(a, n))
SORT(shell_sort, shell(a, n))
SORT(library_sort, qsort(a, n, sizeof *a, compare))
PROGRAM(radix_sort) {
    long n = s->bytes / 8;
    int *a = places(s, 0, n), *b = places(s, 1, n), *t;
    FOR(i, n) a[i] = draw(s) >> 1;
    for (int shift = 0; shift < 32; shift += 8, t = a, a = b, b = t) {
        long starts[257] = {0};
        FOR(i, n) starts[(a[i] >> shift & 255) + 1]++;
        FOR(i, 256) starts[i + 1] += starts[i];
        FOR(i, n) b[starts[a[i] >> shift & 255]++] = a[i];
    }
    return n;
}

// Streams
#define STREAM(name, arrays, body) PROGRAM(name) { long n = s->bytes / 8 / arrays; \
    double *a = doubles(s, 0, n), *b = doubles(s, 1 % arrays, n), *c = doubles(s, 2 % arrays, n), sum = 0; \
    (void)b, (void)c; FOR(i, n) body; s->sink = sum; return n; }
STREAM(triad, 3, a[i] = b[i] + 3 * c[i])
STREAM(total, 1, sum += a[i])
STREAM(scale, 2, a[i] = 1.5 * b[i])
STREAM(prefix, 2, a[i] = sum += b[i])
STREAM(exponentials, 2, a[i] = exp(b[i]))
STREAM(norms, 3, a[i] = sqrt(b[i] * b[i] + c[i] * c[i]))
STREAM(series, 2, { double y = 0; FOR(k, 24) y = y * b[i] + 1.0 / (k + 1); a[i] = y; })
PROGRAM(copy) { memcpy(doubles(s, 0, s->bytes / 16), doubles(s, 1, s->bytes / 16), s->bytes / 16 * 8); return s->bytes; }
PROGRAM(checksum) {
    unsigned char *p = (void *)places(s, 0, s->bytes / 4);
    uint64_t hash = 0;
    FOR(i, s->bytes / 4 * 4) hash = (hash ^ p[i]) * 1099511628211;
    s->sink = hash;
    return s->bytes;
}
PROGRAM(integer_sum) {
    long n = s->bytes / 8, *a = (long *)places(s, 0, 2 * n), sum = 0;
    FOR(i, n) sum += a[i];
    s->sink = sum;
    return n;
}
PROGRAM(one_field) {
    long n = s->bytes / 128;
    double *p = doubles(s, 0, 16 * n);
    FOR(i, n) p[16 * i] += 0.01 * p[16 * i + 3];
    return n;
}
PROGRAM(transpose) {
    long n = side(s, 16);
    double *a = doubles(s, 0, n * n), *b = doubles(s, 1, n * n);
    FOR(i, n) FOR(j, n) b[j * n + i] = a[i * n + j];
    return n * n;
}
PROGRAM(column_sums) {
    long n = side(s, 8);
    double *a = doubles(s, 0, n * n), sum = 0;
    FOR(j, n) FOR(i, n) sum += a[i * n + j];
    s->sink = sum;
    return n * n;
}

// Scattered accesses
PROGRAM(linked_list) {
    long n = s->bytes / 64;
    struct node { struct node *next; long value[7]; } *all = (void *)places(s, 0, 16 * n), *p = all + s->at;
    if (!s->turn) {
        FOR(i, n) all[i].next = all + i;
        for (long i = n; --i;) { long j = below(s, i); void *t = all[i].next; all[i].next = all[j].next; all[j].next = t; }
    }
    long sum = 0;
    FOR(i, 5000) sum += p->value[0], p = p->next;
    s->at = p - all, s->sink = sum;
    return 1;
}
PROGRAM(walk) {
    long n = s->bytes / 4;
    int *next = ascending(s, 0, n), at = s->at;
    if (!s->turn) { FOR(i, n) next[i] = i; for (long i = n; --i;) { long j = below(s, i); SWAP(next[i], next[j]); } }
    FOR(i, 5000) at = next[at];
    s->at = at;
    return 1;
}
PROGRAM(histogram) { long n = s->bytes / 4; int *a = places(s, 0, n); FOR(i, 20000) a[below(s, n)]++; return 1; }
PROGRAM(table_sum) {
    long n = power(s, 8), *a = (long *)places(s, 0, 2 * n), sum = 0;
    uint64_t x = s->turn + 88172645463325252;
    FOR(i, 20000) x ^= x << 13, x ^= x >> 7, x ^= x << 17, sum += a[x & (n - 1)];
    s->sink = sum;
    return 1;
}
PROGRAM(permute) {
    long n = s->bytes / 20;
    int *k = places(s, 0, n);
    double *a = doubles(s, 1, n), *b = doubles(s, 2, n);
    FOR(i, n) b[i] = a[k[i]];
    return n;
}
PROGRAM(shuffle) { long n = s->bytes / 4; int *a = places(s, 0, n); FOR(i, 20000) { long j = draw(s) % n; SWAP(a[i], a[j]); } return 1; }
PROGRAM(interpolate) {
    long n = s->bytes / 8;
    double *a = doubles(s, 0, n), sum = 0;
    FOR(i, 10000) { long j = below(s, n - 1); sum += log(a[j] + a[j + 1]); }
    s->sink = sum;
    return 1;
}
PROGRAM(few_entries) {
    long n = s->bytes / 8, gap = n / 200;
    double *a = doubles(s, 0, n), sum = 0;
    FOR(i, 20000) sum += a[below(s, 200) * gap];
    s->sink = sum;
    return 1;
}

// Branches
PROGRAM(bisect) {
    long n = s->bytes / 4, found = 0;
    int *a = ascending(s, 0, n);
    FOR(i, 200) for (long key = below(s, 2 * n), low = 0, high = n - 1; low <= high;) {
        long middle = (low + high) / 2;
        if (a[middle] == key) { found++; break; }
        if (a[middle] < key) low = middle + 1; else high = middle - 1;
    }
    s->sink = found;
    return log2(n);
}
PROGRAM(hash_probe) {
    long n = s->bytes / 4, found = 0;
    int *a = places(s, 0, n + 64);
    FOR(i, 1000) for (long j = below(s, n); a[j] & 1; j++) found += a[j] == i;
    s->sink = found;
    return 1;
}
PROGRAM(tree_descent) {
    long n = s->bytes / 4, at = 0;
    int *a = places(s, 0, n);
    FOR(i, 200) { int key = below(s, n); for (at = 1; at < n;) if (key < a[at]) at = 2 * at, s->at++; else at = 2 * at + 1, s->sink += 1; }
    return log2(n);
}
static unsigned char *noise(State *s) { return (unsigned char *)floats(s, 6, 1 << 15) + 4 * below(s, 30000); }
#define BYTES(name, body) PROGRAM(name) { unsigned char *p = noise(s); long sum = s->at, kept = 0; \
    int *out = places(s, 0, 2048); (void)out; FOR(i, 1500) { int x = p[4 * i + 1]; body; } s->at = sum + kept; return 1; }
BYTES(filter, if (x < 128) out[kept++] = x)
BYTES(rare_filter, if (x < 12) out[kept++] = x)
BYTES(clamp, sum += x < 128 ? x : 128)
BYTES(classes, if (x < 60) out[0]++; else if (x < 130) out[1] += x; else if (x < 200) sum ^= x; else out[2] ^= x)
BYTES(machine, switch (x & 7) { case 0: sum += x; break; case 1: sum ^= i; break; case 2: sum *= 3; break;
    case 3: out[x]++; break; case 4: sum >>= 1; break; case 5: kept++; break; case 6: sum -= out[x]; break; default: sum = ~sum; })
BYTES(bit_lengths, for (x &= 63; x & 1; x >>= 1) out[kept++ & 1023] = x)
static long add(long x) { return x + 1; }
static long twice(long x) { return 2 * x; }
static long flip(long x) { return ~x; }
long (*methods[])(long) = {add, twice, flip, labs};
BYTES(virtual_calls, sum = methods[x & 3](sum))
PROGRAM(collatz) {
    FOR(i, 20) for (uint64_t x = draw(s) % 100000 + 1; x != 1; s->at++) if (x & 1) x = 3 * x + 1; else x /= 2;
    return 1;
}
PROGRAM(euclid) { FOR(i, 100) { uint32_t a = draw(s), b = draw(s); while (b) { uint32_t t = a % b; a = b, b = t; } s->at += a; } return 1; }
PROGRAM(metropolis) {
    double x = 0;
    FOR(i, 1000) { double y = x + draw(s) * 0x1p-30 - 2; if (exp(x * x - y * y) > draw(s) * 0x1p-32) x = y, s->at++; }
    return 1;
}
PROGRAM(darts) { FOR(i, 2000) { double x = draw(s) * 0x1p-32, y = draw(s) * 0x1p-32; if (x * x + y * y < 1) s->at++; } return 1; }
PROGRAM(alignment) {
    unsigned char *p = noise(s);
    int *row = places(s, 0, 64);
    FOR(j, 64) row[j] = j;
    FOR(i, 63) for (int j = 1, corner = row[0]++; j < 64; j++) {
        int best = corner;
        if ((p[4 * i + 1] ^ p[4 * j + 257]) & 3) { if (row[j] < best) best = row[j]; if (row[j - 1] < best) best = row[j - 1]; best++; }
        corner = row[j], row[j] = best;
    }
    return 1;
}

// Arithmetic alone
PROGRAM(mandelbrot) {
    FOR(i, 20) { double x = 0, y = 0, t; for (int k = 0; k < 500 && x * x + y * y < 4; k++) t = x * x - y * y - 0.01 * i, y = 2 * x * y + 0.1, x = t; s->sink += x; }
    return 1;
}
PROGRAM(lorenz) {
    double x = 1, y = s->turn % 5, z = 1;
    FOR(i, 5000) { double u = 10 * (y - x), v = x * (28 - z) - y, w = x * y - 2.67 * z; x += 1e-3 * u, y += 1e-3 * v, z += 1e-3 * w; }
    s->sink = x;
    return 1;
}
PROGRAM(quadrature) { FOR(i, 5000) { double x = (i + 0.5) / 5000; s->sink += 4 / (1 + x * x); } return 1; }
PROGRAM(sines) { FOR(i, 2000) s->sink += sin(i * 1e-3) * cos(i * 2e-3); return 1; }
PROGRAM(mixing) { uint64_t x = s->turn + 1; FOR(i, 10000) x ^= x << 13, x ^= x >> 7, x ^= x << 17; s->at = x; return 1; }
static long fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
PROGRAM(recursion) { s->at = fibonacci(14 + (s->bytes < 0)); return 1; }

// Two threads. With `repeats` each has a lock and a counter of its own.
typedef struct { _Alignas(128) pthread_mutex_t mutex; long count; int flag; } Shared;
typedef struct { Shared *shared; double *data; long n; void (*turn)(Shared *); int work; } Task;
static void *run_task(void *given) {
    Task *task = given;
    double x = 1, sum = 0;
    if (task->turn) FOR(i, 4000000 / (40 + 4 * task->work)) { FOR(k, task->work) x = x * 0.999 + 0.1; task->turn(task->shared); }
    else FOR(pass, 1 + 4000000 / task->n) FOR(i, task->n) task->data[i] = task->work ? sqrt(task->data[i] + 1) : 1 - task->data[i];
    task->data[0] = x + sum;
    return 0;
}
static double in_two(State *s, void (*turn)(Shared *), int work) {
    static Shared shared[2];
    long n = s->bytes / 16;
    Task tasks[2];
    pthread_t other;
    FOR(i, 2) tasks[i] = (Task){shared + i * s->repeats, doubles(s, i, n), n, turn, work};
    pthread_create(&other, 0, run_task, tasks + 1);
    run_task(tasks);
    pthread_join(other, 0);
    return turn ? 1 : (1 + 4000000 / n) * n;
}
static void by_mutex(Shared *p) { pthread_mutex_lock(&p->mutex); p->count++; pthread_mutex_unlock(&p->mutex); }
static void by_atomic(Shared *p) { __atomic_fetch_add(&p->count, 1, __ATOMIC_SEQ_CST); }
static void by_spinning(Shared *p) {
    while (__atomic_exchange_n(&p->flag, 1, __ATOMIC_ACQUIRE)) while (__atomic_load_n(&p->flag, __ATOMIC_RELAXED));
    p->count++;
    __atomic_store_n(&p->flag, 0, __ATOMIC_RELEASE);
}
PROGRAM(busy_mutex) { return in_two(s, by_mutex, 0); }
PROGRAM(rare_mutex) { return in_two(s, by_mutex, 2000); }
PROGRAM(busy_atomic) { return in_two(s, by_atomic, 0); }
PROGRAM(rare_atomic) { return in_two(s, by_atomic, 1000); }
PROGRAM(busy_spin_lock) { return in_two(s, by_spinning, 0); }
PROGRAM(rare_spin_lock) { return in_two(s, by_spinning, 2000); }
PROGRAM(two_streams) { return in_two(s, 0, 0); }
PROGRAM(two_roots) { return in_two(s, 0, 1); }
