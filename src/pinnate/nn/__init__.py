"""Layers and networks. A module is an immutable tree that holds its own weights."""

from .activations import elu, gelu, relu, sigmoid, silu, softplus
from .layers import BatchNorm, Conv, Dense, Maxout, Sequential, flatten
from .module import Module, frozen
from .networks import MLP, FourierMLP, GatedMLP, Siren

__all__ = [
    "MLP",
    "BatchNorm",
    "Conv",
    "Dense",
    "FourierMLP",
    "GatedMLP",
    "Maxout",
    "Module",
    "Sequential",
    "Siren",
    "elu",
    "flatten",
    "frozen",
    "gelu",
    "relu",
    "sigmoid",
    "silu",
    "softplus",
]
