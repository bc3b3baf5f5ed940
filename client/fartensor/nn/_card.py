"""What a notebook shows for a module."""

from itertools import islice
from typing import Any

from fartensor._display.cards import MAX_ROWS
from fartensor._display.markup import card, counted, listed
from fartensor_protos.sizes import format_size


def of_module(module: Any) -> str:
    """It asks the server nothing."""
    parameters = list(module.parameters())
    frozen = sum(x.size for x in parameters if not x.requires_grad)
    facts = [
        counted(sum(x.size for x in parameters), "parameter")
        + (f", {frozen:,} frozen" if frozen else ""),
        *dict.fromkeys(str(x.dtype) for x in parameters),
        *dict.fromkeys(str(x.device) for x in parameters),
        format_size(sum(x.nbytes for x in parameters)),
        "training" if module.training else "evaluating",
    ]
    layers = [
        (path, layer, own)
        for path, layer in module.named_modules()
        if (own := dict(layer.named_parameters(recurse=False))) or not list(layer.children())
    ]
    rows = [
        (
            path,
            f"{type(layer).__name__}({layer.extra_repr()})",
            ", ".join(f"{name} {x.shape}" for name, x in own.items()),
            f"{sum(x.size for x in own.values()):,}" if own else "",
        )
        for path, layer, own in islice(layers, MAX_ROWS)
    ]
    listing = listed(("Name", "Layer", "Parameters", ">Count"), rows, len(layers) - len(rows))
    return card(type(module).__name__, facts, *listing)
