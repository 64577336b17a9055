"""Counts what the NEON tier, the interpreter and clang's code execute, and has llvm-mca estimate their cycles.

    apt-get install clang-19 llvm-19
    tools/test-arm python3 benches/arm.py [NAME...]

qemu traces a run on some points and a run on twice as many, and the figures are the difference for each point. So they
have the interpreter's dispatch, and not the cost of a call. llvm-mca assumes that all loads hit the cache and wait for
no store, and that all branches are foreseen.
"""

import argparse
import json
import math
import re
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple


class Job(NamedTuple):
    dtype: str
    formula: str
    points: int = 512


# llvm-mca takes minutes and gigabytes for more instructions than this, so their cycles are left out.
LONGEST_TRACE = 1_000_000
MODELS = ["neoverse-v2", "apple-m1"]
WAYS = ["neon", "interpreter", "c"]
ESCAPE = "a = x - 2; b = y - 1.25; u = a; v = b; for n in 0..16 while u*u + v*v < 4 { t = u*u - v*v + a; v = 2*u*v + b; u = t }; u"
JOBS = {
    "add": Job("f32", "x + y"),
    "polynomial": Job("f64", "((((0.1*x + 0.2)*x + 0.3)*x + 0.4)*x + 0.5) * y"),
    "choice": Job("f32", "where(x > y, x*x - y, max(x, 0.5) + 3*y)"),
    # With fewer points, the JIT would not use lanes of 16 bits.
    "blend of bytes": Job("u8", "u8((3*x + 5*y + 4) >> 3)", points=4096),
    "exp": Job("f32", "exp(x) * y"),
    "sin": Job("f32", "sin(x) * y"),
    "log": Job("f64", "log(x) * y"),
    "erf": Job("f64", "erf(x) * y"),
    "mixed": Job("f64", "sin(x) * cos(y) + exp(-x * y)"),
    "Mandelbrot": Job("f32", ESCAPE),
}


def output(*command: str | Path, given: str | None = None) -> str:
    return subprocess.run(command, input=given, stdout=subprocess.PIPE, text=True, check=True).stdout


def traced(command: list[str], folder: Path) -> tuple[float, list[list[str]]]:
    """What a program prints, and the words of the instructions that it executes inside each pair of its marks."""
    printed = output("qemu-aarch64", "-d", "in_asm,exec,nochain", "-D", folder / "log", *command)
    blocks: dict[int, list[str]] = {}
    runs: list[list[str]] = []
    # A block is listed when it is translated, and named each time that it runs.
    for line in (folder / "log").read_text().splitlines():
        if line.startswith("IN:"):
            block: list[str] = []
        elif line.startswith("0x"):
            address, word = line.split()[:2]
            if not block:
                blocks[int(address[:-1], 16)] = block
            block.append(word)
        elif line.startswith("Trace") and line.endswith(" mark"):
            runs.append([])
        elif line.startswith("Trace") and runs:
            runs[-1] += blocks[int(line.split("/")[1], 16)]
    return float(printed), [runs[0], runs[2]]


def cycles(words: list[str]) -> list[float]:
    """The cycles that each model takes for these instructions."""
    if len(words) > LONGEST_TRACE:
        return [math.nan] * len(MODELS)
    as_bytes = "\n".join(" ".join(map(hex, bytes.fromhex(word)[::-1])) for word in words)
    text = output("llvm-mc-19", "--disassemble", "-triple=aarch64", given=as_bytes)
    # llvm-mca would count a hundred cycles for each call, but the trace goes through them.
    text = re.sub(r"\tbl(r?)\t", r"\tb\1\t", text).replace("\tret", "\tbr x30")
    options = [
        "-mtriple=aarch64",
        "-iterations=1",
        "-all-views=false",
        "-summary-view",
        "-skip-unsupported-instructions=any",
    ]
    reports = [output("llvm-mca-19", f"-mcpu={model}", *options, given=text) for model in MODELS]
    return [int(report.split("Total Cycles:")[1].split()[0]) for report in reports]


def measure(driver: str, way: str, job: Job, folder: Path) -> tuple[float, list[float]]:
    """The sum of the results, and for each point the instructions and each model's cycles."""
    command = [driver, way, job.dtype, str(job.points), job.formula]
    if way == "c":
        options = [
            "--target=aarch64-linux-gnu",
            "-O3",
            "-mtune=neoverse-v2",
            "-ffp-contract=off",
            "-fno-math-errno",
            "-fwrapv",
        ]
        output("clang-19", *options, "-xc", "-", "-o", folder / "c", given=output("qemu-aarch64", *command))
        command = [str(folder / "c")]
    total, runs = traced(command, folder)
    short, long = ([len(words), *cycles(words)] for words in runs)
    return total, [(more - fewer) / job.points for fewer, more in zip(short, long, strict=True)]


def shown(figure: float) -> str:
    return "–" if math.isnan(figure) else f"{figure:.0f}" if figure >= 100 else f"{figure:.3g}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(JOBS), metavar="NAME")
    parser.add_argument("--ways", type=lambda text: text.split(","), default=WAYS, help="some of " + ",".join(WAYS))
    arguments = parser.parse_args()
    built = output("cargo", "build", "--bench=arm", "--release", "--message-format=json-render-diagnostics")
    driver = next(path for line in built.splitlines() if (path := json.loads(line).get("executable")))

    print(f"Each cell has: {' / '.join(arguments.ways)}\n")
    print(f"| Formula | Instructions | {' | '.join(MODELS)} |\n|---|---|{'---|' * len(MODELS)}")
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.names:
            job = JOBS[name]
            totals, figures = zip(*(measure(driver, way, job, Path(folder)) for way in arguments.ways), strict=True)
            assert len(set(totals)) == 1, f"the results of {name} differ: {totals}"
            cells = (" / ".join(map(shown, column)) for column in zip(*figures, strict=True))
            print(f"| {name}, `{job.dtype}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
