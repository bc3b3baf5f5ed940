"""The text example's model on local NumPy, and random weights for it."""

import numpy as np

from examples.generate_text import GPT2


class _ArrayList(list):
    def concat(self):
        return np.concatenate(self)


def local_model(weights, heads):
    return GPT2(weights, heads, np, _ArrayList)


def random_weights(layers, width, words, positions):
    shapes = {"wte.weight": (words, width), "wpe.weight": (positions, width)}
    norms = ["ln_f", *[f"h.{layer}.ln_{n}" for layer in range(layers) for n in (1, 2)]]
    shapes |= {f"{norm}.{part}": (width,) for norm in norms for part in ("weight", "bias")}
    linears = {
        "attn.c_attn": (1, 3),
        "attn.c_proj": (1, 1),
        "mlp.c_fc": (1, 4),
        "mlp.c_proj": (4, 1),
    }
    for layer in range(layers):
        for name, (rows, columns) in linears.items():
            shapes[f"h.{layer}.{name}.weight"] = (rows * width, columns * width)
            shapes[f"h.{layer}.{name}.bias"] = (columns * width,)
    rng = np.random.default_rng(0)
    scales = {name: 1 if "ln_" in name else 1 / shape[-1] ** 0.5 for name, shape in shapes.items()}
    return {name: (rng.random(shape, "f") * 2 - 1) * scales[name] for name, shape in shapes.items()}
