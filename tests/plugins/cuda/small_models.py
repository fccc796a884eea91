"""Small versions of the benchmark's models, with seeded weights."""

import dataclasses
import warnings

import timm
import torch
import transformers

from tests.bench.export import FirstOutput, with_random_weights, write_onnx
from tests.bench.models import VOCABULARY

IMAGE = (3, 32, 32)


def bert(heads):
    sizes = {"hidden_size": 64, "intermediate_size": 160, "num_attention_heads": heads}
    config = transformers.BertConfig(num_hidden_layers=2, **sizes)
    return FirstOutput(transformers.BertModel(config, add_pooling_layer=False))


def gpt2():
    config = transformers.GPT2Config(
        vocab_size=VOCABULARY, n_embd=32, n_layer=2, n_head=2, use_cache=False
    )
    return FirstOutput(transformers.GPT2LMHeadModel(config))


def whisper():
    sizes = {"d_model": 48, "encoder_layers": 2, "encoder_ffn_dim": 96, "decoder_layers": 1}
    return FirstOutput(
        transformers.WhisperModel(
            transformers.WhisperConfig(max_source_positions=50, **sizes)
        ).encoder
    )


# The same architectures with fewer and narrower layers, and the shape of one sample.
SMALL = {
    "minilm": (lambda: bert(heads=2), ()),
    "bert": (lambda: bert(heads=1), ()),
    "gpt2": (gpt2, ()),
    "vit": (
        lambda: timm.models.VisionTransformer(32, 8, embed_dim=48, depth=2, num_heads=3),
        IMAGE,
    ),
    "resnet50": (
        lambda: with_random_weights(
            timm.models.ResNet(
                timm.models.resnet.Bottleneck, (2, 1, 1, 1), channels=(8, 16, 32, 64)
            )
        ),
        IMAGE,
    ),
    "mobilenetv3": (lambda: with_random_weights(timm.create_model("mobilenetv3_large_100")), IMAGE),
    "whisper": (whisper, (80, 100)),
}


def write_small(export, path):
    """Returns the model's description, with its smaller samples."""
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    make, sample_shape = SMALL[export.model.name]
    model = dataclasses.replace(export.model, sample_shape=sample_shape)
    write_onnx(make().eval(), model, export.exporter, path)
    return model
