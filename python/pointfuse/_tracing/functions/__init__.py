"""NumPy's and SciPy's functions that are not ufuncs. Each takes what the library's function of its name does."""

from . import of_scipy, totals  # noqa: F401 (they add their functions to the table)
from .making import MAKERS, asarray, astype
from .moves import concatenate
from .pointwise import where
from .table import FOLLOWED
from .views import ravel, reshape, transpose

__all__ = ["FOLLOWED", "MAKERS", "asarray", "astype", "concatenate", "ravel", "reshape", "transpose", "where"]
