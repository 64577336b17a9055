// One point at a time through the C library, beside ExprTk and muparser. benches/run builds it.
//
//     point points.txt
//
// Each row is a line of JSON, with times in nanoseconds.

// These parts of ExprTk are not used, and take most of its time to compile.
#define exprtk_disable_string_capabilities
#define exprtk_disable_rtl_io
#define exprtk_disable_rtl_io_file
#define exprtk_disable_rtl_vecops

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <fstream>
#include <random>
#include <stdexcept>
#include <vector>

#include <exprtk.hpp>
#include <muParser.h>

#include "pointfuse.h"

using Point = std::array<double, 3>;

struct Timing {
    double nanoseconds, sum;
};

// The median time of a call. Each library reads the same variables, which are set before each call.
template <typename Call> static Timing time_of(const std::vector<Point> &points, Point &variables, Call call) {
    std::vector<double> times;
    double sum = 0;
    for (int repeat = 0; repeat < 201; repeat++) {
        auto start = std::chrono::steady_clock::now();
        double total = 0;
        for (const Point &point : points) {
            variables = point;
            total += call();
        }
        times.push_back(std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count());
        sum = total;
    }
    std::sort(times.begin(), times.end());
    return {times[times.size() / 2] / points.size(), sum};
}

int main(int, char **arguments) {
    std::mt19937_64 generator(1);
    std::uniform_real_distribution<double> uniform(1e-3, 1);
    std::vector<Point> points(1000);
    for (Point &point : points) point = {uniform(generator), uniform(generator), uniform(generator)};

    const char *names[] = {"x", "y", "z"};
    Point variables;
    pointfuse_options *options = pointfuse_options_new();
    pointfuse_set_inputs(options, names, 3);
    exprtk::symbol_table<double> symbols;
    mu::Parser muparser;
    for (int at = 0; at < 3; at++) {
        symbols.add_variable(names[at], variables[at]);
        muparser.DefineVar(names[at], &variables[at]);
    }

    std::ifstream formulas(arguments[1]);
    for (std::string name, text; std::getline(std::getline(formulas, name, ':'), text);) {
        pointfuse_function *function = pointfuse_compile(text.c_str(), options);
        exprtk::expression<double> expression;
        expression.register_symbol_table(symbols);
        if (!function || !exprtk::parser<double>().compile(text, expression)) throw std::runtime_error(text);
        muparser.SetExpr(text);

        Timing ours = time_of(points, variables, [&] { return pointfuse_eval(function, variables.data()); });
        Timing of_exprtk = time_of(points, variables, [&] { return expression.value(); });
        Timing of_muparser = time_of(points, variables, [&] { return muparser.Eval(); });
        for (Timing peer : {of_exprtk, of_muparser}) {
            if (!(std::abs(peer.sum / ours.sum - 1) < 1e-9)) throw std::runtime_error("the results differ: " + name);
        }
        std::printf(R"({"section": "point in C", "name": "%s", "ours": %.5f, "peers": {"ExprTk": %.5f, "muparser": %.5f}})" "\n",
                    name.c_str(), ours.nanoseconds, of_exprtk.nanoseconds, of_muparser.nanoseconds);
        pointfuse_free(function);
    }
    pointfuse_options_free(options);
}
