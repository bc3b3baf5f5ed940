"""Views with any strides and dtype, for a library that works out its own."""

from fartensor._core.tensor import Family, Tensor, family_of, live, new_tensor
from fartensor_protos.spec import Layout, Spec


def whole_of(x: Tensor) -> Tensor:
    """All of the storage of `x`, with no past."""
    storage, spec = live(x)._storage, family_of(x).spec
    whole = new_tensor(x._device, spec, storage, None)
    whole._family = Family(spec)
    return whole


def restrided(whole: Tensor, spec: Spec, layout: Layout) -> Tensor:
    """A view of what `whole_of` gave. The server refuses one that leaves the storage."""
    view = new_tensor(whole._device, spec, whole._storage, layout)
    view._family = whole._family
    return view
