"""What stands for the fields: networks, their scales, and their derivatives at points."""

from .ansatz import Ansatz, FieldGraph, Perceptron
