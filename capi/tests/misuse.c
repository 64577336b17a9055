// Every kind of bad call fails with a message that names its cause, and the edges of good ones work.

#undef NDEBUG
#include <assert.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "pointfuse.h"

static bool says(const char *words) {
    return strstr(pointfuse_error(), words) || !fprintf(stderr, "the error is: %s\n", pointfuse_error());
}

static double digits(const double *args, void *count) {
    double number = 0;
    for (int at = 0; at < *(int *)count; at++) number = 10 * number + args[at];
    return number;
}

static void options(void) {
    static int counts[] = {2, 3, 4};
    pointfuse_options *options = pointfuse_options_new();
    assert(!pointfuse_define_constant(NULL, "g", 1) && says("`options` is NULL"));
    assert(!pointfuse_define_constant(options, "nan", 1) && says("cannot be redefined"));
    assert(!pointfuse_define_function(options, "f", "y - x") && says("ambiguous"));
    assert(!pointfuse_define_callback(options, "f", 1, NULL, NULL) && says("`callback` is NULL"));
    assert(!pointfuse_define_callback(options, "f", 5, digits, NULL) && says("one to four"));
    assert(!pointfuse_set_inputs(options, (const char *[]){"x", NULL}, 2) && says("is NULL"));
    assert(!pointfuse_set_limit(options, "length", 1) && says("the limits are"));
    for (int at = 0; at < 3; at++) {
        assert(pointfuse_define_callback(options, (const char *[]){"two", "three", "four"}[at], counts[at], digits, &counts[at]));
    }
    pointfuse_function *function = pointfuse_compile("two(x, 1) + three(x, 2, 3) + four(x, 4, 5, 6)", options);
    assert(pointfuse_eval(function, (double[]){7}) == 71 + 723 + 7456);
    assert(pointfuse_set_limit(options, "text_bytes", 3) && !pointfuse_compile("x + 1", options) && says("limit of 3"));
    pointfuse_free(function);
    pointfuse_options_free(options);
    pointfuse_options_free(NULL);
}

static void points(void) {
    assert(!pointfuse_compile(NULL, NULL) && says("`formula` is NULL") && !pointfuse_error_span(NULL, NULL));
    assert(!pointfuse_compile("x\xff", NULL) && says("UTF-8"));
    assert(isnan(pointfuse_eval(NULL, NULL)) && says("`function` is NULL"));
    assert(pointfuse_input_count(NULL) == 0 && !pointfuse_output_name(NULL, 0));

    const char *texts[] = {"s = a + b; (s, a - b)", "y - x", "sum(x)", "i64(x) * i64(x) % 7", "1 + 2"};
    pointfuse_function *functions[5];
    for (int at = 0; at < 5; at++) assert((functions[at] = pointfuse_compile(texts[at], NULL)));
    double args[] = {1e10, 1}, results[2];
    size_t start = 0;
    assert(pointfuse_output_count(functions[0]) == 2 && !strcmp(pointfuse_output_name(functions[0], 0), "s"));
    assert(pointfuse_eval_all(functions[0], args, results) && results[0] == 1e10 + 1 && results[1] == 1e10 - 1);
    assert(isnan(pointfuse_eval(functions[0], args)) && says("2 outputs"));
    assert(!pointfuse_eval_all(functions[0], NULL, results) && says("`args` is NULL"));
    assert(!pointfuse_eval_all(functions[0], args, NULL) && says("`results` is NULL"));
    assert(isnan(pointfuse_eval(functions[1], args)) && says("ambiguous"));
    assert(!strcmp(pointfuse_input_name(functions[1], 1), "x") && !pointfuse_input_name(functions[1], 2));
    assert(isnan(pointfuse_eval(functions[2], args)) && says("runs over arrays"));
    assert(!pointfuse_eval_all(functions[3], args, results) && says("overflow"));
    assert(!pointfuse_compile("1 + (", NULL) && pointfuse_error_span(&start, NULL) && start >= 4);
    assert(pointfuse_eval(functions[4], NULL) == 3);

    // The first point compiles. The sine of a huge number is a rare case, which takes another way.
    pointfuse_function *sine = pointfuse_compile("sin(x)", NULL);
    for (int round = 0; round < 2; round++) {
        assert(pointfuse_eval(sine, (double[]){1e-9}) == 1e-9);
        assert(pointfuse_eval(sine, (double[]){1e22}) == -0.8522008497671888);
        assert(isnan(pointfuse_eval(sine, NULL)) && says("`args` is NULL"));
    }
    pointfuse_free(sine);
    for (int at = 0; at < 5; at++) pointfuse_free(functions[at]);
    pointfuse_free(NULL);
}

static void arrays(void) {
    pointfuse_function *function = pointfuse_compile("(x + 1, sum(x, axis=0))", NULL);
    int64_t grid[2][3] = {{1, 2, 3}, {4, 5, 6}}, sums[3];
    size_t shape[] = {2, 3};
    pointfuse_array x = {grid, "i64", 2, shape, NULL};
    pointfuse_array outs[] = {x, {&sums[2], "i64", 1, &shape[1], (ptrdiff_t[]){-8}}};
    assert(pointfuse_map(function, &x, 1, outs, 2) && grid[1][2] == 7 && sums[0] == 9 && sums[2] == 5);

    pointfuse_array empty = {NULL, "i64", 2, (size_t[]){0, 3}, NULL};
    assert(pointfuse_map(function, &empty, 1, (pointfuse_array[]){empty, outs[1]}, 2) && sums[0] == 0);

    assert(!pointfuse_map(NULL, &x, 1, outs, 2) && says("`function` is NULL"));
    assert(!pointfuse_map(function, NULL, 0, outs, 2) && says("no value is given"));
    assert(!pointfuse_map(function, &x, 1, outs, 1) && says("2 outputs"));
    assert(!pointfuse_map(function, &x, 1, NULL, 0) && says("2 outputs"));
    pointfuse_array bad[] = {
        {NULL, "i64", 2, shape, NULL},
        {grid, "long", 2, shape, NULL},
        {grid, "i64", 2, NULL, NULL},
        {grid, "f64", 2, shape, NULL},
        {grid, "i64", 2, (size_t[]){3, 2}, NULL},
        {grid, "i64", 2, (size_t[]){SIZE_MAX, SIZE_MAX}, NULL},
    };
    const char *words[] = {"`data` is NULL", "`long`", "`shape` is NULL", "could lose values", "shape", "too many"};
    for (int at = 0; at < 6; at++) assert(!pointfuse_map(function, &bad[at], 1, outs, 2) && says(words[at]));
    grid[0][0] = INT64_MAX;
    assert(!pointfuse_map(function, &x, 1, outs, 2) && says("overflow") && pointfuse_error_span(NULL, NULL));
    pointfuse_free(function);
}

int main(void) {
    assert(!*pointfuse_error());
    options();
    points();
    arrays();
    return 0;
}
