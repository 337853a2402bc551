/* SPDX-License-Identifier: MIT */
#include <math.h>
#include <stddef.h>

/* A compensated sum: it carries along what each addition rounds away. */
double reference_sum(const double *values, size_t count) {
    double sum = 0, lost = 0;
    for (size_t i = 0; i < count; i++) {
        double next = sum + values[i];
        lost += fabs(sum) >= fabs(values[i]) ? (sum - next) + values[i] : (values[i] - next) + sum;
        sum = next;
    }
    return sum + lost;
}
