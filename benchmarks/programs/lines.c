// Several lines of unequal cost, in its own code and in libraries.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { COUNT = 100000 };
static double values[COUNT];
static char text[COUNT * 24];

static int order(const void *a, const void *b) { return memcmp(a, b, sizeof(double)); }

int main(void) {
    double total = 0;
    for (int round = 0; round < 250; round++) {
        char *end = text;
        for (int i = 0; i < COUNT; i++) values[i] = pow(1 + drand48(), 1.7);
        qsort(values, COUNT, sizeof(double), order);
        for (int i = 0; i < COUNT; i++) end += sprintf(end, "%g ", values[i]);
        for (char *at = text; at < end - 1;) total += strtod(at, &at);
    }
    return total < 0;
}
