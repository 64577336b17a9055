"""Threads, signals and forks."""

import multiprocessing
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pointfuse as pf

SPIN = "s = x; for i in 0..n { s = s*0.5 + sin(s) }; s"
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and interval timers")


def test_the_thread_count_changes_no_result(threads, rng):
    x = rng.random(300_000)
    results = set()
    for count in [1, 2, 5]:
        threads(count)
        assert pf.get_num_threads() == count
        results.add(pf.evaluate("sum(sin(x))", x=x))
    assert len(results) == 1
    assert threads(1) == 5
    with pytest.raises(ValueError, match="from 1"):
        threads(0)


def test_one_function_serves_many_threads():
    f = pf.compile("k*x + 1")

    def work(k):
        x = np.arange(10 ** (k % 6), dtype=["f4", "f8", "i4"][k % 3])
        return np.array_equal(f(k, x), k * x + 1) and f(float(k), 2.0) == 2 * k + 1

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(200)))


def test_python_runs_while_a_call_does():
    out = np.zeros(1 << 18)
    worker = threading.Thread(target=lambda: pf.evaluate(SPIN, x=np.ones(out.shape), n=500, out=out, backend="cpu"))
    worker.start()
    seen_half_done = False
    while worker.is_alive():
        seen_half_done |= bool(out[0] and not out[-1])
        time.sleep(0.001)
    assert seen_half_done


@posix
@pytest.mark.parametrize(
    "call", [f"pf.evaluate({SPIN!r}, x=1.0, n=2**60)", "pf.evaluate('sum(sin(uniform()))', shape=2**45)"]
)
def test_ctrl_c_stops_a_long_run(call):
    script = f"""
import os, signal, threading, pointfuse as pf
signal.signal(signal.SIGINT, signal.default_int_handler)
pf.evaluate("1")
try:
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    {call}
except KeyboardInterrupt:
    print(pf.evaluate("sum(x)", x=[1] * 100_000))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True, timeout=60) == "100000\n"


@posix
def test_a_handler_that_does_not_raise_leaves_the_run_alone():
    x, ticks = np.linspace(1, 2, 1 << 16), []
    expected = pf.evaluate(SPIN, n=1000)
    previous = signal.signal(signal.SIGVTALRM, lambda *_: ticks.append(pf.evaluate("1 + 1")))
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.005, 0.005)
    try:
        pf.evaluate(SPIN, n=1000, out=x)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
    assert ticks
    np.testing.assert_array_equal(x, expected)


@posix
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_works_while_the_parent_is_busy():
    f, x = pf.compile("sum(sin(x))"), np.linspace(0, 1, 1 << 20)
    expected, done = f(x), threading.Event()

    def keep_busy():
        while not done.is_set():
            f(x)

    busy = threading.Thread(target=keep_busy)
    busy.start()
    children = [
        multiprocessing.get_context("fork").Process(target=lambda: sys.exit(int(f(x) != expected)), daemon=True)
        for _ in range(4)
    ]
    for child in children:
        child.start()
    done.set()
    busy.join()
    for child in children:
        child.join(60)
    assert [child.exitcode for child in children] == [0] * 4


def run_script(script):
    return subprocess.check_output([sys.executable, "-W", "ignore", "-c", script], text=True, timeout=120)


@posix
def test_endless_calls_on_other_threads_hold_up_neither_a_call_nor_a_fork():
    script = f"""
import os, threading, time, numpy as np, pointfuse as pf
pf.set_num_threads(2)
spin, outs = pf.compile({SPIN!r}, ["x", "n"], backend="cpu"), np.zeros((3, 1 << 20))
steps = np.where(np.arange(1 << 20) < 1 << 18, 20, 2**60)
for out in outs:
    threading.Thread(target=lambda out=out: spin(1.0, steps, out=out), daemon=True).start()
while not outs[:, 1 << 17].all():
    time.sleep(0.01)
print(spin(1.0, 0), flush=True)
if os.fork() == 0:
    print(spin(2.0, 0), flush=True)
else:
    os.wait()
os._exit(0)
"""
    assert run_script(script) == "1.0\n2.0\n"


@posix
def test_children_that_are_forked_during_another_threads_first_calls_work():
    script = """
import os, pickle, signal, sys, threading, numpy as np, numpy.ma, pointfuse as pf

def first_calls():
    x, n = np.array([1e300, 1e-310, 0.5, np.inf] * 1000), 3
    for name in ["sin", "tan", "gamma", "erfinv", "log", "exp"]:
        pf.evaluate(f"s = x; for i in 0..n {{ s = {name}(s) }}; s", backend="cpu")
    pf.evaluate("sum(x) + n", x=np.ma.array(x, mask=x > 1), n=[1, 2])
    return pickle.loads(pickle.dumps(pf.compile(lambda x: x + 1)))(1) == 2

sys.setswitchinterval(1e-5)
thread, children = threading.Thread(target=first_calls), []
thread.start()
while not children or thread.is_alive() and len(children) < 60:
    children.append(os.fork())
    if children[-1] == 0:
        signal.alarm(60)
        os._exit(0 if first_calls() else 1)
print({os.waitpid(child, 0)[1] for child in children})
"""
    for _ in range(2):
        assert run_script(script) == "{0}\n"
