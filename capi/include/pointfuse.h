// The C interface of pointfuse. docs/embedding.md is its guide.
//
// Strings are UTF-8 and end in a zero byte. A call that fails gives false, NULL or NaN, and `pointfuse_error` says why.
// Any number of threads may use one function at once.

#ifndef POINTFUSE_H
#define POINTFUSE_H

// tools/c-header generates this file from capi/src.

#include <stdbool.h>
#include <stddef.h>

// A compiled formula.
typedef struct pointfuse_function pointfuse_function;

// The inputs, constants, functions and limits that formulas are compiled with.
typedef struct pointfuse_options pointfuse_options;

// An array in your memory.
typedef struct {
    // Its first element. It is not written unless the array is an output.
    void *data;
    // The type of its elements: "f64", "f32", "f16", "bf16", "bool", "i8" to "i64", "u8" to "u64", "c64" or "c128".
    const char *dtype;
    // The number of its axes. With none it is one element.
    size_t ndim;
    // The extent of each axis.
    const size_t *shape;
    // For each axis, the bytes from one element to the next. NULL stands for a packed array in row-major order.
    const ptrdiff_t *strides;
} pointfuse_array;

// A function of your own. It gets its arguments, and the context that it was defined with.
typedef double (*pointfuse_callback)(const double *args, void *context);

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Runs a function over arrays, on all cores if that pays. There is one of `args` for each input, and one of `outs` for
// each output.
//
// The arguments broadcast as in NumPy. Each output must have its result's shape, and a type that loses no value, unless
// by rounding a float. An output may overlap an argument. After a failure, each of its elements is old or right.
bool pointfuse_map(const pointfuse_function *function,
                   const pointfuse_array *args,
                   size_t arg_count,
                   const pointfuse_array *outs,
                   size_t out_count);

// Why the last call that failed on this thread did so, or "" if none has. It is valid until another one fails here.
const char *pointfuse_error(void);

// Whether that error has a place in the formula's text. If so, its bytes are from `*start` up to `*end`.
bool pointfuse_error_span(size_t *start, size_t *end);

// Compiles a formula, or gives NULL. `options` may be NULL.
//
// Arguments go by position. So unless the options or an `input` statement list the inputs, they must first appear in
// alphabetical order. If they do not, the function can only tell their names: list those, and compile it again.
pointfuse_function *pointfuse_compile(const char *formula, const pointfuse_options *options);

// Frees a function, unless it is NULL.
void pointfuse_free(pointfuse_function *function);

// The number of its inputs.
size_t pointfuse_input_count(const pointfuse_function *function);

// The number of its outputs.
size_t pointfuse_output_count(const pointfuse_function *function);

// The name of an input, which lasts as long as the function. Past the last input it is NULL.
const char *pointfuse_input_name(const pointfuse_function *function, size_t index);

// The same for an output.
const char *pointfuse_output_name(const pointfuse_function *function, size_t index);

// The result at one point, of a function with one output. `args` has a value for each input.
//
// A failure gives NaN. `pointfuse_eval_all` tells that from a result that is NaN. The first point compiles the code for
// all of them, and no later one that succeeds allocates or locks.
double pointfuse_eval(const pointfuse_function *function, const double *args);

// The same for any function. `results` has room for each output, and must not overlap `args`.
bool pointfuse_eval_all(const pointfuse_function *function, const double *args, double *results);

// New options, which define nothing.
pointfuse_options *pointfuse_options_new(void);

// Frees options, unless they are NULL. Functions that were compiled with them go on working.
void pointfuse_options_free(pointfuse_options *options);

// Gives each function just these `count` inputs, in this order. Its formula need not read them all.
bool pointfuse_set_inputs(pointfuse_options *options, const char *const *names, size_t count);

// Changes the limit named "text_bytes", "operations", "nesting", "inputs" or "instructions".
bool pointfuse_set_limit(pointfuse_options *options, const char *name, size_t value);

// Defines a constant.
bool pointfuse_define_constant(pointfuse_options *options, const char *name, double value);

// Defines a function by a formula, such as "input a, b, t; a + (b - a)*t". That may use what is defined already.
bool pointfuse_define_function(pointfuse_options *options, const char *name, const char *formula);

// Defines a function of one to four arguments that calls your own code.
//
// Its result must depend on its arguments alone, and it must not throw or jump out. It may be called on several threads
// at once, and for values whose results are not used. `context` must last as long as any function that calls it.
bool pointfuse_define_callback(pointfuse_options *options,
                               const char *name,
                               size_t arg_count,
                               pointfuse_callback callback,
                               void *context);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* POINTFUSE_H */
