"""Torch's optimisers through their functional form: the classes import its compiler, which takes a second."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.rmsprop import rmsprop
from torch.optim.sgd import sgd


class Optimizer:
    def __init__(self, parameters: Iterable[Tensor], kind: str, weight_decay: float) -> None:
        self.parameters, self.kind, self.weight_decay = list(parameters), kind, weight_decay
        self.means = [torch.zeros_like(weights) for weights in self.parameters]
        self.squares = [torch.zeros_like(weights) for weights in self.parameters]
        self.steps = [torch.zeros((), device=weights.device) for weights in self.parameters]

    def step(self, outputs: Tensor, slopes: Tensor, rate: float) -> None:
        """`slopes` is the gradient of the loss with respect to `outputs`."""
        gradients = [gradient.contiguous() for gradient in torch.autograd.grad(outputs, self.parameters, slopes)]
        weights, means, squares, steps = self.parameters, self.means, self.squares, self.steps
        given: dict[str, Any] = {"lr": rate, "weight_decay": self.weight_decay, "maximize": False}
        with torch.no_grad():
            if self.kind == "sgd":
                sgd(weights, gradients, [*means], momentum=0.9, dampening=0.0, nesterov=False, foreach=False, **given)
            elif self.kind == "rmsprop":
                given |= {"alpha": 0.99, "eps": 1e-8, "momentum": 0.0, "centered": False}
                rmsprop(weights, gradients, squares, [], [], steps, foreach=False, **given)
            else:
                given |= {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "decoupled_weight_decay": self.kind == "adamw"}
                adam(weights, gradients, means, squares, [], steps, fused=True, amsgrad=False, **given)
