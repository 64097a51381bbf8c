"""Lightning on a linear model, which evaluates and saves after each epoch."""

import pickle
import time

import lightning
import torch
from gpu import OPTIONS, Gpu, should_stop
from lightning.pytorch.callbacks import TQDMProgressBar
from lightning.pytorch.plugins.io import TorchCheckpointIO
from torch.utils.data import DataLoader

import wattsweep


class SlowDisk(TorchCheckpointIO):
    def save_checkpoint(self, *args, **kwargs):
        start_s = time.monotonic()
        super().save_checkpoint(*args, **kwargs)
        time.sleep(OPTIONS["save_s"])
        gpu.log("checkpoint", start_s)


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(8, 1)

    def training_step(self, batch):
        gpu.compute(self.training)
        loss = self.layer(batch).square().mean()
        self.log("train_loss" if self.training else "val_loss", loss, prog_bar=True)
        return loss

    validation_step = training_step

    def on_train_epoch_end(self):
        self.trainer.should_stop |= should_stop()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01)


gpu = Gpu()
# Pickled, as the "ddp_spawn" strategy does.
callback = pickle.loads(pickle.dumps(wattsweep.lightning_callback()))
lightning.Trainer(
    accelerator="cpu",
    max_epochs=OPTIONS["epochs"],
    accumulate_grad_batches=OPTIONS["accumulate"],
    logger=False,
    plugins=[SlowDisk()],
    callbacks=[callback if OPTIONS["callback"] else TQDMProgressBar()],
).fit(
    Model(),
    DataLoader(torch.randn(OPTIONS["batches"], 8)),
    DataLoader(torch.randn(OPTIONS["eval_batches"], 8)),
)
gpu.log("end", time.monotonic())
