import numpy as np
import pytest

import pointfuse as pf


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture
def threads():
    """`set_num_threads`, undone after the test."""
    before = pf.get_num_threads()
    yield pf.set_num_threads
    pf.set_num_threads(before)
