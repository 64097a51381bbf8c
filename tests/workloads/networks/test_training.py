"""Gradients, learning and steadiness, on a small network that has every kind of layer."""

import numpy as np
import pytest

from tests.support.cuda_shim import SMALL_GPU
from wattsweep_workloads.networks.algorithms import ALGORITHMS
from wattsweep_workloads.networks.classifiers import Classifier
from wattsweep_workloads.networks.reference import ReferenceLayers, cross_entropy
from wattsweep_workloads.networks.tape import DECAY, MOMENTUM, RATE
from wattsweep_workloads.networks.window import Window, centred


class Sampler(Classifier):
    @staticmethod
    def architecture(net, x):
        x = net.max_pool(net.conv(x, 4, Window(5, stride=2, pad=1)), Window(3, stride=2))
        pooled = net.conv(net.max_pool(x, centred(3)), 2, Window(1))
        x = net.concatenate([net.conv(x, 3, centred(3)), net.conv(x, 2, centred(5)), pooled])
        x = net.conv_norm(net.conv_norm(x, 3, centred(3)), 7, Window(1), shortcut=x)
        shortcut = net.conv_norm(x, 5, Window(1, stride=2), relu=False)
        x = net.conv_norm(x, 5, centred(3, stride=2), shortcut=shortcut)
        return net.dense(net.dense(net.average(x), 6), 40, relu=False)


class Trainer:
    def __init__(self, device, algorithm="gemm"):
        self.network = Sampler(SMALL_GPU, batch=3, image=20, algorithm=algorithm).network()
        self.tape = self.network.tape
        self.step, self.array_of = self.tape.program.load(device)
        self.read = lambda tensor: device.to_host(self.array_of(tensor)).astype(float)

    def loss(self):
        return self.read(self.network.losses).mean()


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_gradient_matches_finite_differences(device, algorithm):
    trainer = Trainer(device, algorithm)
    trainer.step()
    images, labels = trainer.read(trainer.network.images), trainer.read(trainer.network.labels)
    weights = [trainer.read(parameter) for parameter in trainer.tape.parameters]

    def loss_with(array, index, nudge):
        held = array[index]
        array[index] += nudge
        logits = Sampler.architecture(ReferenceLayers(weights, training=True), images)
        array[index] = held
        return cross_entropy(logits, labels).mean()

    rng = np.random.default_rng(1)
    for parameter, array in zip(trainer.tape.parameters, weights, strict=True):
        gradient = trainer.read(trainer.tape.gradient(parameter))
        assert gradient.any()
        for index in map(tuple, rng.permutation(list(np.ndindex(array.shape)))[:8]):
            slope = (loss_with(array, index, 1e-7) - loss_with(array, index, -1e-7)) / 2e-7
            assert gradient[index] == pytest.approx(slope, abs=1e-3 * np.abs(gradient).max())


@pytest.mark.slow
def test_the_loss_falls_when_the_updates_are_fed_back(device):
    trainer, losses = Trainer(device), []
    for _ in range(12):
        trainer.step()
        losses.append(trainer.loss())
        for parameter in trainer.tape.parameters:
            trainer.array_of(parameter)[...] = trainer.array_of(trainer.tape.updated(parameter))
    assert (np.diff(losses) < 0).all()


@pytest.mark.slow
def test_steps_repeat_and_the_update_converges_so_that_no_run_is_too_long(device):
    trainer = Trainer(device)
    trainer.step()
    tape, first_loss = trainer.tape, trainer.loss()
    gradients = [trainer.read(tape.gradient(parameter)) for parameter in tape.parameters]
    for _ in range(14):
        trainer.step()
    assert trainer.loss() == pytest.approx(first_loss, rel=1e-6)
    series = (1 - MOMENTUM**15) / (1 - MOMENTUM)
    for parameter, gradient in zip(tape.parameters, gradients, strict=True):
        weights = trainer.read(parameter)
        expected = weights - RATE * series * (gradient + DECAY * weights)
        np.testing.assert_allclose(trainer.read(tape.updated(parameter)), expected, atol=2e-7)


@pytest.mark.parametrize("factor", [0.0, -1.0, 1.5])
def test_the_workloads_own_check_notices_one_wrong_gradient(device, factor):
    trainer = Trainer(device)
    trainer.step()
    workload = Sampler(SMALL_GPU)
    workload.check(trainer.network, trainer.read)
    trainer.array_of(trainer.tape.gradient(trainer.tape.parameters[0]))[...] *= factor
    with pytest.raises(AssertionError):
        workload.check(trainer.network, trainer.read)
