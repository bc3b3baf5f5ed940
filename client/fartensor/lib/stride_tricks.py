"""Views with unusual strides. There is no `as_strided`, which could reach outside a tensor."""

from fartensor._numpy.manipulation import sliding_window_view

__all__ = ["sliding_window_view"]
