"""Text from the published distilgpt2 weights, with its key and value cache in TensorLists.

    pip install '.[gpt2]'
    python examples/generate_text.py "The meaning of life is"

The first run downloads 353 MB from the Hugging Face Hub and puts it in the server's store. Later
runs find it there.
"""

import argparse
import math
import sys
import time

import fartensor as ft

REPOSITORY = "distilbert/distilgpt2"
PREFIX = "distilgpt2."
END_OF_TEXT = 50256


class GPT2:
    """The model, for any Array API namespace `xp`. A `new_list()` must have append and concat."""

    def __init__(self, weights, heads=12, xp=ft, new_list=ft.TensorList):
        self.weights, self.heads, self.xp = weights, heads, xp
        layers = sum(name.endswith("ln_1.weight") for name in weights)
        self.cache = [(new_list(), new_list()) for _ in range(layers)]
        self.seen = 0

    def __call__(self, tokens):
        """The hidden state at each of the tokens, which follow those of earlier calls."""
        xp, weights, end = self.xp, self.weights, self.seen + len(tokens)
        if end > len(weights["wpe.weight"]):
            raise ValueError(f"the model takes at most {len(weights['wpe.weight'])} tokens")
        x = xp.take(weights["wte.weight"], tokens, axis=0) + weights["wpe.weight"][self.seen : end]
        hidden = None
        if len(tokens) > 1:
            hidden = xp.arange(end) > xp.arange(self.seen, end)[:, None]
        for layer, (keys, values) in enumerate(self.cache):
            h = f"h.{layer}"
            qkv = self._linear(self._norm(x, f"{h}.ln_1"), f"{h}.attn.c_attn")
            x = x + self._linear(self._attend(qkv, keys, values, hidden), f"{h}.attn.c_proj")
            wide = self._linear(self._norm(x, f"{h}.ln_2"), f"{h}.mlp.c_fc")
            gate = xp.tanh(math.sqrt(2 / math.pi) * (wide + 0.044715 * wide * wide * wide))
            x = x + self._linear(0.5 * wide * (1 + gate), f"{h}.mlp.c_proj")
        self.seen = end
        return self._norm(x, "ln_f")

    def logits(self, state):
        return state @ self.weights["wte.weight"].T

    def generate(self, prompt, count):
        """The likeliest token, again and again. Reading each one is the only wait."""
        tokens = prompt
        for _ in range(count):
            tokens = [int(self.logits(self(tokens)[-1]).argmax())]
            yield tokens[0]

    def _attend(self, qkv, keys, values, hidden):
        qkv = qkv.reshape(len(qkv), 3, self.heads, -1)
        keys.append(qkv[:, 1])
        values.append(qkv[:, 2])
        scores = qkv[:, 0].transpose(1, 0, 2) @ keys.concat().transpose(1, 2, 0)
        scores = scores / math.sqrt(qkv.shape[-1])
        if hidden is not None:
            scores = self.xp.where(hidden, -math.inf, scores)
        weights = self.xp.exp(scores - scores.max(axis=-1, keepdims=True))
        weights = weights / weights.sum(axis=-1, keepdims=True)
        attended = weights @ values.concat().transpose(1, 0, 2)
        return attended.transpose(1, 0, 2).reshape(len(qkv), -1)

    def _linear(self, x, name):
        return x @ self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"]

    def _norm(self, x, name):
        centred = x - x.mean(axis=-1, keepdims=True)
        spread = self.xp.sqrt((centred * centred).mean(axis=-1, keepdims=True) + 1e-5)
        return centred / spread * self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"]


def stored_weights(store, find_file):
    """The weights from the store. If they are not all there, they are first put there."""
    if f"{PREFIX}complete" not in store:
        print("Uploading the weights to the store.", file=sys.stderr)
        for name, tensor in ft.load(find_file()).items():
            if not name.endswith(".attn.bias"):  # That is only a causal mask.
                store[PREFIX + name.removeprefix("transformer.")] = tensor
        store[f"{PREFIX}complete"] = True  # Last, so that an upload that was cut short is redone.
    return {x.name.removeprefix(PREFIX): store[x.name] for x in store.list(PREFIX)}


def main():
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    parser = argparse.ArgumentParser(description="Continue a text with distilgpt2.")
    parser.add_argument("prompt", nargs="?", default="The meaning of life is")
    parser.add_argument("--tokens", type=int, default=20, help="how many to generate")
    arguments = parser.parse_args()

    session = ft.connect()
    weights = stored_weights(
        session.store, lambda: hf_hub_download(REPOSITORY, "model.safetensors")
    )
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    prompt = tokenizer.encode(arguments.prompt).ids or [END_OF_TEXT]
    if len(prompt) + arguments.tokens > len(weights["wpe.weight"]):
        parser.error(f"the prompt has {len(prompt)} tokens, and the model takes 1,024 in all")

    before, start = session.stats().round_trips, time.perf_counter()
    tokens = list(GPT2(weights).generate(prompt, arguments.tokens))
    seconds, trips = time.perf_counter() - start, session.stats().round_trips - before
    print(tokenizer.decode(prompt + tokens))
    print(f"{len(tokens)} tokens in {seconds:.2f} s and {trips} round trips.", file=sys.stderr)


if __name__ == "__main__":
    main()
