"""The kit's models, in plain PyTorch, so that a GPU host can time them too."""

import torch
from torch import nn
from torch.nn import functional


class EncoderLayer(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.heads = heads
        self.project, self.join = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.widen, self.narrow = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2))

    def forward(self, x, keep):
        batch, tokens, width = x.shape
        parts = self.project(x).view(batch, tokens, 3, self.heads, width // self.heads)
        mixed = functional.scaled_dot_product_attention(*parts.permute(2, 0, 3, 1, 4), keep)
        x = self.norms[0](x + self.join(mixed.transpose(1, 2).reshape(batch, tokens, width)))
        return self.norms[1](x + self.narrow(functional.gelu(self.widen(x))))


class Transformer(nn.Module):
    def __init__(self, width=128, heads=4, layers=6):
        super().__init__()
        self.words, self.places = nn.Embedding(1000, width), nn.Embedding(512, width)
        self.layers = nn.ModuleList(EncoderLayer(width, heads) for _ in range(layers))

    def forward(self, ids, mask):
        x = self.words(ids) + self.places(torch.arange(ids.shape[1], device=ids.device))
        for layer in self.layers:
            x = layer(x, mask[:, None, None, :] != 0)
        return x


class Block(nn.Module):
    """A full convolution, and a depthwise one between two pointwise ones."""

    def __init__(self, width):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(width, width, 3, padding=1), nn.BatchNorm2d(width), nn.ReLU(),
            nn.Conv2d(width, 2 * width, 1), nn.Hardswish(),
            nn.Conv2d(2 * width, 2 * width, 3, padding=1, groups=2 * width), nn.ReLU(),
            nn.Conv2d(2 * width, width, 1),
        )  # fmt: skip

    def forward(self, x):
        return functional.relu(x + self.layers(x))


def convolutional():
    layers = [nn.Conv2d(3, 32, 7, 2, 3), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    for width in (32, 64, 128):
        layers += [Block(width), Block(width), nn.Conv2d(width, 2 * width, 3, 2, 1)]
    network = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(256, 100))
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d):  # by default, the biases would drown the input
            nn.init.kaiming_normal_(layer.weight)
    return network


NETWORKS = {"transformer": Transformer, "convolutional": convolutional}
