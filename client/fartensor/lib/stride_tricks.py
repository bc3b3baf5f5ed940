"""Views with unusual strides."""

from fartensor._numpy.manipulation import sliding_window_view
from fartensor._numpy.memory import as_strided

__all__ = ["as_strided", "sliding_window_view"]
