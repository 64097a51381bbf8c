"""Training steps and inference of the image classifiers."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from wattsweep_workloads.networks import architectures
from wattsweep_workloads.networks.algorithms import ALGORITHMS
from wattsweep_workloads.networks.architectures import Layers, T
from wattsweep_workloads.networks.layers import PlannedLayers
from wattsweep_workloads.networks.planned import (
    NetworkPlan,
    PlannedWorkload,
    Read,
    Values,
    assert_close,
    batch_size,
)
from wattsweep_workloads.networks.program import Program
from wattsweep_workloads.networks.reference import ReferenceLayers, assert_gradients, cross_entropy
from wattsweep_workloads.networks.tape import DECAY, RATE, Tape
from wattsweep_workloads.networks.tensors import Tensor, new_tensor, noise, zeros
from wattsweep_workloads.parameters import Choice, Count

PHASES = ("train", "infer")


@dataclass(frozen=True)
class Network:
    """A planned step, and the tensors that outlive it. Labels and losses are training's."""

    tape: Tape
    images: Tensor
    logits: Tensor
    labels: Tensor | None = None
    losses: Tensor | None = None


class Classifier(PlannedWorkload):
    check_sizes = (
        *(f"batch=2,algorithm={algorithm},image=64,width=3" for algorithm in ALGORITHMS),
        "phase=infer,batch=2,image=64,width=3",
    )

    phase: Choice[str] = Choice("a training step, or inference", *PHASES, always_named=True)
    batch = batch_size(64)
    algorithm: Choice[str] = Choice("of the convolutions", *ALGORITHMS, always_named=True)
    image = Count("pixels along a side", 224, least=64, most=1024)
    width = Count("percent of the published channels", 100, most=400)

    @staticmethod
    @abstractmethod
    def architecture(net: Layers[T], x: T) -> T: ...

    def network(self) -> Network:
        tape = Tape(Program(self.workspace_bytes), training=self.phase == "train")
        images = new_tensor(self.batch, self.image, self.image, 3, fill=noise)
        logits = self.architecture(PlannedLayers(tape, self.algorithm, self.width), images)
        logits.buffer.fill = zeros
        if not tape.training:
            return Network(tape, images, logits)
        labels = new_tensor(
            self.batch,
            dtype=np.int32,
            fill=lambda device, size, dtype: device.integers(size, logits.shape[-1], dtype),
        )
        return Network(tape, images, logits, labels, tape.learn(logits, labels))

    def make_plan(self) -> NetworkPlan:
        network = self.network()
        return NetworkPlan(network.tape.program, lambda read: self.check(network, read))

    def check(self, network: Network, read: Read) -> None:
        """Compare one step with the layers' definitions and with finite differences."""
        tape, images = network.tape, read(network.images)
        weights = [read(parameter) for parameter in tape.parameters]

        def logits_at(parameters: list[Values]) -> Values:
            return self.architecture(ReferenceLayers(parameters, training=tape.training), images)

        logits = logits_at(weights)
        assert_close(read(network.logits), logits, 1e-3)
        if network.labels is None or network.losses is None:
            return
        labels = read(network.labels)
        assert_close(read(network.losses), cross_entropy(logits, labels), 1e-4)
        gradients = [read(tape.gradient(parameter)) for parameter in tape.parameters]
        # Among so many activations, rounding puts a few on the other side of a ReLU's corner.
        assert_gradients(
            lambda at: cross_entropy(logits_at(at), labels).mean(), weights, gradients, 0.03
        )
        for parameter, w, gradient in zip(tape.parameters, weights, gradients, strict=True):
            assert_close(read(tape.updated(parameter)), w - RATE * (gradient + DECAY * w), 1e-6)


class AlexNet(Classifier):
    """AlexNet: five convolutions and three large dense layers."""

    name = "alexnet"
    batch = batch_size(256)
    architecture = staticmethod(architectures.alexnet)


class Vgg16(Classifier):
    """VGG-16: thirteen 3x3 convolutions, bound by arithmetic."""

    name = "vgg16"
    architecture = staticmethod(architectures.vgg16)


class GoogLeNet(Classifier):
    """GoogLeNet: many small convolutions side by side."""

    name = "googlenet"
    architecture = staticmethod(architectures.googlenet)


class ResNet50(Classifier):
    """ResNet-50: bottleneck blocks with batch normalisation."""

    name = "resnet50"
    batch = batch_size(32)
    architecture = staticmethod(architectures.resnet50)
