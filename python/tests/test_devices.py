"""Back ends by name, and arrays that are lent through DLPack.

Tests that need what is absent are skipped, unless `POINTFUSE_REQUIRE` names their back end.
"""

import contextlib
import os
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pointfuse as pf

FORMULA = "y = sin(a)*b + k; (y, y - mean(y, axis=0), sum(y), a < b)"
SPIN_CYCLES = 200_000_000


def require(backend):
    problem = next(device.problem for device in pf.devices() if device.backend.startswith(backend))
    if problem:
        (pytest.fail if backend in os.environ.get("POINTFUSE_REQUIRE", "") else pytest.skip)(problem)


class Torch:
    def __init__(self, device):
        self.module, self.device = pytest.importorskip("torch"), device

    def put(self, array):
        return self.module.tensor(array, device=self.device)

    def get(self, tensor):
        assert tensor.device.type == self.device
        return tensor.cpu().numpy()

    def new_stream(self):
        return self.module.cuda.stream(self.module.cuda.Stream())

    def stall(self):
        self.module.cuda._sleep(SPIN_CYCLES)


class CuPy:
    def __init__(self):
        self.module = pytest.importorskip("cupy")
        self.put = self.module.array

    def get(self, array):
        return array.get()

    def new_stream(self):
        return self.module.cuda.Stream(non_blocking=True)

    def stall(self):
        source = 'extern "C" __global__ void spin(long long n) { n += clock64(); while (clock64() < n); }'
        self.module.RawKernel(source, "spin")((1,), (1,), (np.int64(SPIN_CYCLES),))


@pytest.fixture(params=["torch on the host", "torch", "cupy"])
def library(request):
    if request.param == "torch on the host":
        return Torch("cpu")
    require("cuda")
    return Torch("cuda") if request.param == "torch" else CuPy()


def test_the_listing():
    cpu, *others = pf.devices()
    assert (cpu.backend, cpu.problem) == ("cpu", None)
    assert {device.backend.partition(":")[0] for device in others} == {"cuda", "opencl"}
    for device in others:
        if device.problem:
            with pytest.raises(RuntimeError, match="not available"):
                pf.compile("x", backend=device.backend)
    with pytest.raises(ValueError, match="not a back end"):
        pf.evaluate("1", backend="abacus")


@pytest.mark.parametrize("backend", ["opencl", "cuda"])
def test_host_arrays_get_the_same_bits_on_a_device(backend, rng):
    require(backend)
    values = {"a": rng.random((300, 7)), "b": rng.random(7), "k": 2}
    results = pf.evaluate(FORMULA, values, backend=backend)
    for actual, expected in zip(results, pf.evaluate(FORMULA, values), strict=True):
        assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize("dtype", ["f8", "f4", "u1", "i8"])
def test_lent_arrays_stay_where_they_are(library, dtype, rng):
    a, b = rng.uniform(0, 9, (7, 300)).astype(dtype), rng.uniform(0, 9, 15).astype(dtype)
    results = pf.evaluate(FORMULA, a=library.put(a).T, b=library.put(b)[1::2], k=2)
    for actual, expected in zip(results, pf.evaluate(FORMULA, a=a.T, b=b[1::2], k=2), strict=True):
        assert_array_equal(library.get(actual), expected, strict=True)


def test_complex_empty_and_mixed_arguments(library):
    z = library.put(np.array([1j, 2]))
    assert library.get(pf.evaluate("z*w", z=z.conj(), w=np.array([1, 3j]))).tolist() == [-1j, 6j]
    assert library.get(pf.evaluate("z + 1", z=z[:0])).shape == (0,)


def test_arguments_that_need_converting_mix_with_lent_ones(library):
    x, out = library.put(np.array([1.0, 2])), np.zeros(2)
    assert library.get(pf.evaluate("x*k + w", x=x, k=np.float32(2), w=[10, 20])).tolist() == [12, 24]
    assert pf.evaluate("x + w", x=x, w=[1, 1], out=out) is out
    assert out.tolist() == [2, 3]


@pytest.mark.parametrize("library", ["cupy"], indirect=True)
def test_an_array_of_an_unknown_library_can_be_read(library):
    class Foreign:
        def __init__(self, array):
            self.__dlpack__ = array.__dlpack__

        def __dlpack_device__(self):
            return (2, 0)

    x, out = Foreign(library.put(np.array([1.0, 2]))), library.put(np.zeros(2))
    assert library.get(pf.evaluate("x + 1", x=x, out=out)).tolist() == [2, 3]
    with pytest.raises(TypeError, match="give `out`"):
        pf.evaluate("x + 1", x=x)
    with pytest.raises(TypeError, match="must be a CuPy array"):
        pf.evaluate("1.0", out=x)


def test_rows_with_gaps_and_large_transposes(library, rng):
    a, b = rng.random((2, 1500, 1600), np.float32)
    for text, cut in [("a + b", lambda x: x[:, 4:1504]), ("sum(a*b, axis=1)", lambda x: x[:, 8:1508])]:
        for turn in [lambda x: x, lambda x: x.T]:
            expected = pf.evaluate(text, a=cut(a), b=turn(cut(b)))
            assert_array_equal(
                library.get(pf.evaluate(text, a=cut(library.put(a)), b=turn(cut(library.put(b))))), expected
            )


def test_a_lent_out_may_overlap_an_input(library):
    v = library.put(np.array([1.0, 2, 3, 4]))
    out = v[1:]
    assert pf.evaluate("a + b", a=v[1:], b=v[:-1], out=out) is out
    assert library.get(v).tolist() == [1, 3, 5, 7]
    with pytest.raises(ValueError, match="overlap"):
        pf.evaluate("(1.0, 2.0)", out=(v[1:], v[:-1]))


def test_a_lent_type_that_is_not_supported_is_named():
    torch = pytest.importorskip("torch")
    with pytest.raises(TypeError, match="`x` holds a type of width 8"):
        pf.evaluate("x", x=torch.zeros(2, dtype=torch.float8_e5m2))


def test_lent_halves(library, rng):
    x = rng.uniform(-4, 4, 1000).astype("f2")
    found = library.get(pf.evaluate("x * 1e6 / 3e5", x=library.put(x)))
    assert_array_equal(found, (x.astype("f4") * 1e6 / 3e5).astype("f2"), strict=True)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_tensors_of_bfloat16(device):
    torch = pytest.importorskip("torch")
    if device == "cuda":
        require("cuda")
    x = torch.linspace(-4, 4, 1000, device=device).bfloat16().reshape(40, 25).T
    expected = (x.float() * x.float() + 0.1).bfloat16()
    for f in [pf.compile("x*x + 0.1"), pf.compile(lambda x: x * x + 0.1)]:
        out = torch.empty_like(x)
        for found in [f(x), f(x, out=out)]:
            assert found.dtype == torch.bfloat16 and torch.equal(found, expected)
    assert pf.evaluate("sum(x*0 + 1)").item() == 1000
    assert torch.equal(pf.evaluate("bf16(wide)", wide=x.float() * 0.3), (x.float() * 0.3).bfloat16())


def test_autograd_is_not_bypassed_in_silence():
    torch = pytest.importorskip("torch")
    weight, x = torch.ones(2, requires_grad=True), torch.ones(2)
    with pytest.raises(TypeError, match="detach"):
        pf.evaluate("weight + 1")
    loss = (weight * x).sum()
    pf.evaluate("x + 1", out=x)
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


@pytest.mark.parametrize("library", ["torch", "cupy"], indirect=True)
@pytest.mark.parametrize("stream", ["default", "new"])
@pytest.mark.parametrize("length", [1000, 1 << 20])
def test_a_call_takes_its_turn_on_the_callers_stream(library, stream, length):
    f = pf.compile("2*x")
    with library.new_stream() if stream == "new" else contextlib.nullcontext():
        x, out = library.put(np.zeros(length)), library.put(np.zeros(length))
        # A small launch that is repeated takes a way of its own.
        for _ in range(50):
            f(x), f(0, out=out)
        for step in [1, 2, 3]:
            library.stall()
            x += 1
            assert (library.get(f(x) + 1) == 2 * step + 1).all()
            library.stall()
            out -= out + 1
            f(step, out=out)
            assert (library.get(out) == 2 * step).all()


def test_the_manuals_example():
    require("cuda")
    pytest.importorskip("torch")
    folder = Path(__file__).parent
    # Prebuilt tests have the page beside them.
    manual = next(path for path in [folder / "python.md", folder / "../../docs/python.md"] if path.exists())
    names = {"pf": pf}
    exec(manual.read_text(encoding="utf-8").split("```python")[1].split("```")[0], names)  # noqa: S102
    assert names["x"].is_cuda


@pytest.mark.parametrize("shape", [(30, 20), (5000, 12), (2, 3000)])
def test_fits_of_lent_arrays_stay_where_they_are(library, shape, rng):
    t = np.linspace(0, 4, shape[1])
    y = 2 * np.exp(-rng.uniform(0.5, 1.5, (shape[0], 1)) * t) + rng.normal(0, 0.01, shape)
    # This one takes many more iterations than the others.
    y[1] = 300 * np.exp(-0.004 * t) - 298
    actual, expected = (
        pf.fit("a*exp(-k*t) + c", data, {"t": t}, {"a": 1, "k": 0.5, "c": 0}) for data in (library.put(y), y)
    )
    assert expected.converged.all()
    assert_array_equal(library.get(actual.params["k"]), expected.params["k"], strict=True)
    for name in ("covariance", "converged", "iterations"):
        assert_array_equal(library.get(getattr(actual, name)), getattr(expected, name), strict=True)
    assert_array_equal(actual.outcome, expected.outcome)
