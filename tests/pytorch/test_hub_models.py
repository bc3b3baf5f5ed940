"""Models as their hubs have them, on the device and on the CPU."""

import pytest
import torch
import transformers
from transformers import AutoModel, AutoModelForImageClassification, AutoTokenizer

from tests.support.on_device import DEVICE, assert_alike, check, check_training

pytestmark = [pytest.mark.usefixtures("session"), pytest.mark.timeout(900)]

TEXTS = ["The capital of France is", "A tensor that lives far away can still be multiplied by"]


def tokens_for(name, **options):
    tokeniser = AutoTokenizer.from_pretrained(name, **options)
    tokeniser.pad_token = tokeniser.pad_token or tokeniser.eos_token
    return dict(tokeniser(TEXTS, padding=True, return_tensors="pt"))


def on_device(inputs):
    return {name: x.to(DEVICE) for name, x in inputs.items()}


@torch.inference_mode()
def check_outputs(model, inputs):
    expected = model(**inputs)[0]
    assert_alike(model.to(DEVICE)(**on_device(inputs))[0], expected, 1e-4)


@pytest.mark.parametrize(
    ("name", "batch"), [("microsoft/resnet-18", 4), ("google/vit-base-patch16-224", 1)]
)
def test_images(name, batch):
    model = AutoModelForImageClassification.from_pretrained(name)
    check_outputs(model, {"pixel_values": torch.randn(batch, 3, 224, 224)})


def test_minilm():
    name = "sentence-transformers/all-MiniLM-L6-v2"
    check_outputs(AutoModel.from_pretrained(name), tokens_for(name))


def check_generation(session, model, inputs, count=20, **options):
    """Its tokens and their scores, at no more than three round trips for each."""
    options |= {"min_new_tokens": count, "max_new_tokens": count}
    scored = options | {"return_dict_in_generate": True, "output_logits": True}
    expected = model.generate(**inputs, **scored)
    model, inputs = model.to(DEVICE), on_device(inputs)
    actual = model.generate(**inputs, **scored)
    assert_alike([actual.sequences, actual.logits], [expected.sequences, expected.logits], 1e-4)
    before = session.stats()
    model.generate(**inputs, **options).cpu()
    trips = session.stats().round_trips - before.round_trips
    print(f"{trips} round trips for {count} tokens")
    assert trips <= 3 * count


@pytest.mark.parametrize(
    "options", [{}, {"num_beams": 3, "repetition_penalty": 1.2}], ids=["greedy", "beams"]
)
def test_distilgpt2(session, options):
    name = "distilbert/distilgpt2"
    model = transformers.AutoModelForCausalLM.from_pretrained(name)
    check_generation(session, model, tokens_for(name, padding_side="left"), **options)


def test_whisper(session):
    name, time = "openai/whisper-tiny", torch.arange(48_000) / 16_000
    sound = torch.sin(900 * time * (1 + time)) * torch.sin(9 * time) + torch.randn(len(time)) / 50
    extractor = transformers.AutoFeatureExtractor.from_pretrained(name)
    inputs = dict(extractor(sound.numpy(), sampling_rate=16_000, return_tensors="pt"))
    check_generation(session, transformers.AutoModelForSpeechSeq2Seq.from_pretrained(name), inputs)


def test_t5(session):
    name = "google-t5/t5-small"
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name)
    check_generation(session, model, tokens_for(name), 8)


def test_fine_tuning_distilbert(session):
    """Without dropout, whose draws differ from device to device."""
    name = "distilbert/distilbert-base-uncased"
    none = dict.fromkeys(("dropout", "attention_dropout", "seq_classif_dropout"), 0.0)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(name, **none)
    batches = [tokens_for(name) | {"labels": torch.tensor([0, 1])}] * 20
    check_training(
        session,
        model,
        batches,
        lambda m, batch: m(**batch).loss,
        lambda p: torch.optim.AdamW(p, 1e-5),
    )


SMALL = {"vocab_size": 99, "hidden_size": 32, "intermediate_size": 48, "pad_token_id": 0}
SMALL |= {"num_hidden_layers": 2, "num_attention_heads": 4}
WORDS, IMAGES = (
    torch.arange(3, 21).view(2, 9),
    torch.linspace(0, 999, 6144).sin().view(2, 3, 32, 32),
)
OTHERS = {
    "llama": (WORDS, SMALL | {"num_key_value_heads": 2}),
    "mixtral": (WORDS, SMALL | {"num_key_value_heads": 2, "num_local_experts": 3}),
    "mamba": (WORDS, SMALL | {"state_size": 4}),
    "longformer": (WORDS, SMALL | {"attention_window": 4}),
    "convnext": (IMAGES, {"hidden_sizes": [8, 16], "depths": [1, 1], "num_stages": 2}),
    "swin": (
        IMAGES,
        {"embed_dim": 8, "depths": [2, 1], "num_heads": [2, 2], "window_size": 4, "image_size": 32},
    ),
    "dinov2": (IMAGES, SMALL | {"patch_size": 8, "image_size": 56}),
    "wav2vec2": (
        IMAGES[:, 0].flatten(1),
        SMALL | {"conv_dim": [8], "conv_kernel": [10], "conv_stride": [5]},
    ),
}


@pytest.mark.parametrize("kind", OTHERS)
def test_other_architectures_with_random_weights(kind):
    given, settings = OTHERS[kind]
    model = AutoModel.from_config(transformers.AutoConfig.for_model(kind, **settings)).eval()
    check(lambda model, x: model(x)[0], model, given, tolerance=1e-3)
