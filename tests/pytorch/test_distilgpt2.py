"""The text example against the transformers library, on the published weights."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from huggingface_hub import hf_hub_download
from transformers import AutoModelForCausalLM, AutoTokenizer

from examples import generate_text
from examples.generate_text import GPT2, REPOSITORY, stored_weights
from tests.support.servers import Server, clean_environment

pytestmark = [pytest.mark.timeout(1800), pytest.mark.filterwarnings("default")]

PROMPTS = ["The meaning of life is", "In 1905, a clerk in the patent office at Bern", "Hi"]


@pytest.fixture(scope="module")
def reference():
    return AutoTokenizer.from_pretrained(REPOSITORY), AutoModelForCausalLM.from_pretrained(
        REPOSITORY
    )


def greedy(reference, prompt):
    tokenizer, model = reference
    inputs = tokenizer(prompt, return_tensors="pt")
    return model.generate(**inputs, max_new_tokens=20, do_sample=False)[0].tolist()


@pytest.mark.parametrize("prompt", PROMPTS)
def test_logits_and_greedy_tokens_match(session, reference, prompt):
    weights = stored_weights(
        session.store, lambda: hf_hub_download(REPOSITORY, "model.safetensors")
    )
    tokens = greedy(reference, prompt)
    assert list(GPT2(weights).generate(tokens[:-20], 20)) == tokens[-20:]

    with torch.no_grad():
        expected = reference[1](torch.tensor([tokens])).logits[0].numpy()
    model = GPT2(weights)
    pieces = [tokens[:-20], *[[token] for token in tokens[-20:]]]  # As generation uses the cache.
    logits = np.concatenate([model.logits(model(piece)).numpy() for piece in pieces])
    print(f"largest difference: {np.abs(logits - expected).max():.1e}")
    np.testing.assert_allclose(logits, expected, rtol=0, atol=1e-3)


def test_the_example_uploads_once_even_across_a_restart(reference, tmp_path):
    runs = []
    for _ in range(2):
        with Server("--data-dir", str(tmp_path)) as server:
            env = clean_environment(FARTENSOR_URL=server.url, FARTENSOR_TOKEN=server.token)
            command = [sys.executable, generate_text.__file__]
            runs.append(
                subprocess.run(command, env=env, capture_output=True, text=True, check=True)
            )
    assert ["Uploading" in run.stderr for run in runs] == [True, False]
    assert {run.stdout for run in runs} == {
        reference[0].decode(greedy(reference, PROMPTS[0])) + "\n"
    }
    assert "and 20 round trips" in runs[1].stderr
