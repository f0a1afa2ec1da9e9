"""The arrays that training runs on: PyTorch's or NumPy's, through the array API.

The caller's features decide the library and the processor, so training on NumPy never imports torch.
"""

from typing import Any, TypeAlias

import numpy as np
from array_api_compat import array_namespace, to_device

Array: TypeAlias = Any
"""A torch tensor on any processor, or a NumPy array. The standard has no type for them yet."""


def namespace_of(array: Array) -> Any:
    # NumPy follows the standard itself. Its wrapper would load all of NumPy's submodules, which take 9 MB.
    return np if isinstance(array, np.ndarray) else array_namespace(array)


def to_numpy(array: Array) -> np.ndarray:
    return array if isinstance(array, np.ndarray) else np.asarray(to_device(array, "cpu"))
