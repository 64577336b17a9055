"""Times the whole jobs of examples/ beside parallel Numba, and prints each row as a line of JSON."""

import math
import subprocess
import sys
from pathlib import Path
from typing import Any

import numba as nb
import numpy as np

import pointfuse as pf
from timing import Run, in_turn, report

EXAMPLES = Path(__file__).parent.parent / "examples"
PEAK_MEMORY = """
import pointfuse as pf
assert abs(pf.evaluate('4*mean(uniform()^2 + uniform()^2 < 1)', {}, shape=10**9) - 3.14159) < 1e-3
print(int(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]) / 1024)
"""


def solve(share: float, strikes: Any, years: Any, rate: float, quotes: Any, volatilities: Any, converged: Any) -> None:
    for i in nb.prange(len(quotes)):
        strike = strikes[i] * math.exp(-rate * years[i])
        x = math.log(share / strike)
        spread, change = max(math.sqrt(2 * abs(x)), 0.01), 1.0
        for _ in range(50):
            d = x / spread + spread / 2
            price = (share * math.erfc(-d / math.sqrt(2)) - strike * math.erfc((spread - d) / math.sqrt(2))) / 2
            change = (price - quotes[i]) / (share * math.exp(-d * d / 2) / math.sqrt(2 * math.pi))
            spread -= change
            if abs(change) <= 1e-9:
                break
        volatilities[i], converged[i] = spread / math.sqrt(years[i]), abs(change) <= 1e-9


def simulate(share: float, strike: float, years: float, rate: float, volatility: float, dates: int, paths: int) -> Any:
    drift, shock = (rate - volatility**2 / 2) * years / dates, volatility * math.sqrt(years / dates)
    price = square = geometric = 0.0
    for _path in nb.prange(paths):
        growth = total = logs = 0.0
        for _ in range(dates):
            growth += drift + shock * np.random.standard_normal()
            total += math.exp(growth)
            logs += growth
        payoff = math.exp(-rate * years) * max(share * total / dates - strike, 0.0)
        price += payoff
        square += payoff * payoff
        geometric += math.exp(-rate * years) * max(share * math.exp(logs / dates) - strike, 0.0)
    return price / paths, square / paths - (price / paths) ** 2, geometric / paths


def main() -> None:
    compiled = nb.njit(parallel=True, fastmath=True, error_model="numpy")

    count = 1_000_000
    market = pf.compile(
        "K = 80 + 40*uniform(); T = 0.5 + 2*uniform(); s = (0.15 + 0.45*uniform()) * sqrt(T)\n"
        "d = (log(100/K) + 0.02*T)/s + s/2; (K, T, 100*ndtr(d) - K*exp(-0.02*T)*ndtr(d - s))"
    )
    strikes, years, quotes = market(shape=count, seed=1)
    arguments = (100.0, strikes, years, 0.02, quotes)
    ours, theirs = pf.compile((EXAMPLES / "implied_volatility.pf").read_text(), backend="cpu"), compiled(solve)
    out, expected = (np.empty(count), np.empty(count, bool)), (np.empty(count), np.empty(count, bool))
    theirs(*arguments, *expected)
    np.testing.assert_allclose(ours(*arguments, out=out), expected, rtol=1e-9)
    runs: dict[str, Run] = {"ours": lambda: ours(*arguments, out=out), "Numba": lambda: theirs(*arguments, *expected)}
    report("jobs", "implied volatility, a quote", in_turn(runs, 0.3), count)

    paths, terms = 200_000, (100.0, 100.0, 1.0, 0.05, 0.2, 52)
    ours, theirs = pf.compile((EXAMPLES / "asian_option.pf").read_text(), backend="cpu"), compiled(simulate)
    np.testing.assert_allclose(ours(*terms, shape=paths), theirs(*terms, paths), rtol=0.04)
    runs = {"ours": lambda: ours(*terms, shape=paths), "Numba": lambda: theirs(*terms, paths)}
    report("jobs", "Asian option, a path of 52 dates", in_turn(runs, 0.3), paths)

    peak = float(subprocess.run([sys.executable, "-c", PEAK_MEMORY], check=True, capture_output=True).stdout)
    report("jobs", "a billion samples, peak MiB of the process", {"ours": peak})


if __name__ == "__main__":
    main()
