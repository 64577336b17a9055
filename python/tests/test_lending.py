"""Arrays whose memory must not be used as it seems: DLPack's flags, CuPy's devices, and PyTorch's unusual tensors."""

import contextlib
import ctypes
import subprocess
import sys

import numpy as np
import pytest

import pointfuse as pf


class Exporter:
    """An array that speaks only DLPack, and only its version 1. It says that it is in CUDA's pinned host memory."""

    def __init__(self, array, device=3):
        self.array, self.device = array, device

    def __dlpack_device__(self):
        return (self.device, 0)

    def __dlpack__(self, *, max_version=None, **_):
        if max_version is None:
            raise BufferError("only version 1 is spoken here")
        return self.array.__dlpack__(max_version=max_version)


class OldExporter(Exporter):
    def __dlpack__(self):
        return self.array.__dlpack__()


def versioned(array):
    return array.__dlpack__(max_version=(1, 0))


def test_capsules_of_either_version_are_read():
    x, out = np.arange(6.0)[::2], np.zeros(3)
    frozen = np.broadcast_to(x, 3)
    for argument in [Exporter(x), Exporter(frozen), Exporter(x, device=1), OldExporter(x), versioned(frozen)]:
        assert pf.evaluate("x + 1", x=argument, out=out.fill(0) or out).tolist() == [1, 3, 5]
    for lend in [versioned, lambda array: Exporter(array, device=1)]:
        pf.evaluate("7", out=lend(out.fill(0) or out))
        assert out.tolist() == [7, 7, 7]


def test_a_capsule_that_is_read_only_or_a_copy_is_not_written():
    frozen = np.zeros(3)
    frozen.flags.writeable = False
    for out in [versioned(frozen), Exporter(frozen, device=1), np.zeros(3).__dlpack__(max_version=(1, 0), copy=True)]:
        with pytest.raises(ValueError, match="read-only"):
            pf.evaluate("1.0", out=out)
    assert not frozen.any()


def test_a_later_version_is_refused():
    capsule = versioned(np.zeros(3))
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor_versioned")
    ctypes.c_uint32.from_address(address).value = 2
    with pytest.raises(TypeError, match="DLPack 2"):
        pf.evaluate("x", x=capsule)


def test_a_cupy_array_is_borrowed_with_its_own_device_current():
    script = """
import sys, types, numpy as np, pointfuse as pf
current, seen = [0], []

class Device:
    def __init__(self, id): self.id = id
    def __enter__(self): current.append(self.id)
    def __exit__(self, *_): current.pop()

class Array:
    def __init__(self, shape, dtype): self.data, self.device = np.ones(shape, dtype), Device(current[-1])
    def __dlpack__(self, stream):
        seen.append(current[-1])
        return self.data.__dlpack__()

sys.modules["cupy"] = types.SimpleNamespace(ndarray=Array)
sys.modules["cupy.cuda.runtime"] = types.SimpleNamespace(getDevice=lambda: current[-1])
with Device(1):
    x = Array(2, float)
y = pf.evaluate("x + 1")
print(y.data, y.device.id, seen, current)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[2. 2.] 1 [1, 1] [0]\n"


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def shrunk(torch, size):
    tensor = torch.ones(1 << 20)[4:]
    tensor.untyped_storage().resize_(size)
    return tensor


def fake(torch):
    from torch._subclasses import FakeTensorMode

    return FakeTensorMode().from_tensor(torch.ones(4))


def distributed(torch):
    from torch.distributed.tensor import DTensor, Replicate, init_device_mesh
    from torch.testing._internal.distributed.fake_pg import FakeStore

    if not torch.distributed.is_initialized():
        torch.distributed.init_process_group("fake", rank=0, world_size=1, store=FakeStore())
    return DTensor.from_local(torch.ones(4), init_device_mesh("cpu", (1,)), [Replicate()])


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "make",
    [
        fake,
        distributed,
        lambda torch: shrunk(torch, 0),
        lambda torch: shrunk(torch, 4 * (1 << 20) - 4),
        lambda torch: torch.masked.masked_tensor(torch.ones(2), torch.tensor([True, False])),
        lambda torch: torch.nested.nested_tensor([torch.ones(2), torch.ones(3)], layout=torch.jagged),
        lambda torch: torch.nested.nested_tensor([torch.ones(2), torch.ones(3)]),
        lambda torch: torch.ones(4).to_sparse(),
        lambda torch: torch.ones(4, device="meta"),
        lambda torch: torch._efficientzerotensor(4)[1:],
        lambda torch: torch._to_functional_tensor(torch.ones(4)),
    ],
)
def test_a_tensor_without_plain_memory_is_refused(torch, make):
    with pytest.raises(TypeError, match="`x`"):
        pf.evaluate("x + 1", x=make(torch))
    with pytest.raises(TypeError, match="`out`"):
        pf.evaluate("1.0", out=make(torch))


def test_a_subclass_that_is_plain_memory_is_read(torch):
    class Image(torch.Tensor):
        pass

    for x in [torch.ones(2).as_subclass(Image), torch.nn.Parameter(torch.ones(2), False), torch.ones(()).expand(2)]:
        assert pf.evaluate("x + 1").tolist() == [2, 2]


@pytest.mark.filterwarnings("ignore")
def test_what_pytorch_would_not_see_is_refused(torch):
    from torch._subclasses import FakeTensorMode
    from torch.autograd import forward_ad
    from torch.fx.experimental.proxy_tensor import make_fx

    f, x = pf.compile("2*x"), torch.ones(2)
    with forward_ad.dual_level():
        assert f(x).tolist() == [2, 2]
        with pytest.raises(TypeError, match="tangent"):
            f(forward_ad.make_dual(x, x))
    for transform in [
        lambda g: torch.jit.trace(g, x),
        lambda g: make_fx(g)(x),
        lambda g: torch.vmap(g)(x),
        lambda g: torch.func.jvp(g, (x,), (x,)),
        lambda g: torch.func.grad(lambda x: g(x).sum())(x),
        lambda g: torch.func.functionalize(g)(x),
    ]:
        with pytest.raises(TypeError):
            transform(lambda x: f(x))
    with FakeTensorMode(allow_non_fake_inputs=True), pytest.raises(TypeError, match="FakeTensorMode"):
        f(x)


def test_modes_that_only_watch_are_let_through(torch):
    from torch.utils.flop_counter import FlopCounterMode

    for mode in [torch.inference_mode(), torch.no_grad(), FlopCounterMode(display=False), contextlib.nullcontext()]:
        with mode:
            assert pf.evaluate("2*x", x=torch.ones(2)).tolist() == [2, 2]


def test_a_traced_function_has_pytorchs_defaults_and_freezes_none_of_its_draws(torch):
    x = torch.tensor([1.0, 2, 3])
    assert pf.compile(lambda x: x.std())(x) == x.std() == 1
    with pytest.raises(TypeError, match="draws random numbers"):
        pf.compile(lambda x: x + int(torch.rand(()) > 0.999))(x)
