"""Hugging Face's Trainer on a tiny GPT-2, which evaluates and saves after each epoch."""

import time

import torch
from gpu import OPTIONS, Gpu, should_stop
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainerCallback, TrainingArguments

import wattsweep


class SlowDisk(Trainer):
    def save_model(self, *args, **kwargs):
        start_s = time.monotonic()
        super().save_model(*args, **kwargs)
        time.sleep(OPTIONS["save_s"])
        gpu.log("checkpoint", start_s)


class Stop(TrainerCallback):
    def on_epoch_end(self, args, state, control, **_):
        control.should_training_stop |= should_stop()


def texts(count):
    return [{"input_ids": ids, "labels": ids} for ids in torch.randint(16, (count, 4))]


gpu = Gpu()
sizes = {"vocab_size": 16, "n_positions": 4, "n_embd": 8, "n_layer": 1, "n_head": 1}
model = GPT2LMHeadModel(GPT2Config(**sizes, bos_token_id=0, eos_token_id=0))
model.register_forward_hook(lambda module, *_: gpu.compute(module.training))
arguments = TrainingArguments(
    "checkpoints",
    num_train_epochs=OPTIONS["epochs"],
    per_device_train_batch_size=1,
    per_device_eval_batch_size=1,
    gradient_accumulation_steps=OPTIONS["accumulate"],
    eval_strategy="epoch",
    save_strategy="epoch",
    save_total_limit=1,
    logging_steps=7,
    use_cpu=True,
    report_to="none",
)
SlowDisk(
    model,
    arguments,
    train_dataset=texts(OPTIONS["batches"]),
    eval_dataset=texts(OPTIONS["eval_batches"]),
    callbacks=[Stop(), wattsweep.trainer_callback()] if OPTIONS["callback"] else [Stop()],
).train()
gpu.log("end", time.monotonic())
