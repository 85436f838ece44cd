"""Arrays that send their launches to the debug device."""

from typing import Any

import numpy as np


class DebugArray(np.ndarray[Any, np.dtype[Any]]):
    """A NumPy array in every other way."""

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False, /) -> Any:
        return array[()] if return_scalar else super().__array_wrap__(array, context, False)
