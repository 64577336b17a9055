// Formulas in a C program. It checks its own answers.
//
//     cargo build --release -p pointfuse-capi
//     cc capi/examples/embed.c -I capi/include target/release/libpointfuse_c.a -lm -o embed && ./embed

#include <stdio.h>
#include <stdlib.h>

#include "pointfuse.h"

static void check(bool is_fine, const char *what) {
    if (!is_fine) {
        fprintf(stderr, "%s went wrong: %s\n", what, pointfuse_error());
        exit(1);
    }
}

// The height of the ground, from a table of the program's own. A formula may ask about any number, even NaN.
static double ground(const double *args, void *heights) {
    return args[0] >= 0 && args[0] < 3 ? ((const double *)heights)[(int)args[0]] : 0;
}

struct ball {
    double t, x;
    float clearance;
};

int main(void) {
    static double heights[] = {0, 2, 5};
    pointfuse_options *options = pointfuse_options_new();
    check(pointfuse_set_inputs(options, (const char *[]){"t", "x", "height"}, 3) &&
              pointfuse_define_constant(options, "g", 10) &&
              pointfuse_define_function(options, "fall", "g * t^2 / 2") &&
              pointfuse_define_callback(options, "ground", 1, ground, heights),
          "defining");

    // An error has a message, and a place in the text.
    const char *mistaken = "hieght - fall(t)";
    size_t start, end;
    check(!pointfuse_compile(mistaken, options) && pointfuse_error_span(&start, &end), "refusing");
    printf("at \"%.*s\": %s\n", (int)(end - start), mistaken + start, pointfuse_error());

    pointfuse_function *clearance = pointfuse_compile("height - fall(t) - ground(x)", options);
    pointfuse_options_free(options);
    check(clearance != NULL, "compiling");

    // One point.
    check(pointfuse_eval(clearance, (double[]){1, 1.5, 20}) == 13, "a point");

    // Fields of structs are strided arrays. The height is one number for all.
    struct ball balls[] = {{.t = 0, .x = 0}, {.t = 1, .x = 1}, {.t = 2, .x = 2}};
    const size_t count = 3;
    const ptrdiff_t stride = sizeof(struct ball);
    double height = 100;
    pointfuse_array args[] = {
        {&balls[0].t, "f64", 1, &count, &stride},
        {&balls[0].x, "f64", 1, &count, &stride},
        {.data = &height, .dtype = "f64"},
    };
    pointfuse_array out = {&balls[0].clearance, "f32", 1, &count, &stride};
    check(pointfuse_map(clearance, args, 3, &out, 1), "mapping");
    printf("clearances: %g %g %g\n", balls[0].clearance, balls[1].clearance, balls[2].clearance);
    check(balls[0].clearance == 100 && balls[1].clearance == 93 && balls[2].clearance == 75, "the arrays");

    pointfuse_free(clearance);
    return 0;
}
