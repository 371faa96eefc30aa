"""Trains the tiny recall model from random weights: the one that ships, and others with sparse attention throughout."""

import torch
from torch import Tensor

from teachkit import sas, storage
from teachkit.experiments import records
from teachkit.experiments.loop import Training
from teachkit.experiments.markdown import markdown
from teachkit.experiments.records import Stored
from teachkit.experiments.sas import backbones, losses, measures, report, results
from teachkit.experiments.sas.corpus import Batch, Recall
from teachkit.experiments.sas.recipes import RECALL, RECALL_MODEL
from teachkit.experiments.study import Job, Measurement

TASK = Recall(RECALL.length)
SHIPPED_STEPS = 1000
JOINT_STEPS = 3000
SEEDS = (11, 12, 13)
ARMS = {  # a run's key -> its label, its method, and the handle's settings in training
    results.DENSE: ("dense", "window", {"mode": "dense"}),
    "window": ("sliding window", "window", {"mode": "sparse"}),
    "joint": ("retrieval selector, sparse scope", "retrieval", {"mode": "gated", "scope": "sparse"}),
    "joint-full-scope": ("retrieval selector, full scope", "retrieval", {"mode": "gated", "scope": "full"}),
}


def pretrain(model: torch.nn.Module, steps: int, seed: int) -> Training:
    """Trains all of the model's weights, with whatever attention it has."""
    held_out = TASK.held_out("validation", 64)

    def backward(step: int) -> Tensor:
        indices = range(step * RECALL.batch_size, (step + 1) * RECALL.batch_size)
        batch = Batch.of([TASK.example("train", index, seed + 1) for index in indices])
        loss = losses.token_losses(model, batch)[0].sum() / batch.label_count
        loss.backward()
        return loss

    training = Training(
        model=model,
        optimizer=torch.optim.AdamW(model.parameters()),
        backward=backward,
        validate=lambda: losses.validate(model, held_out),
        rates=lambda step: [3e-3 * min(1, 3 - 3 * step / steps)],
        steps=steps,
        validate_every=100,
        clip=1,
    )
    training.run("accuracy", progress=True)
    return training


def shipped_model(job: Job) -> Stored:
    """Trains "recall-tiny" with dense attention. The record holds its test scores."""
    model = backbones.recall_model()
    kept = pretrain(model, SHIPPED_STEPS, seed=0).kept
    description = {"settings": {"model": RECALL_MODEL, "steps": SHIPPED_STEPS}}
    storage.save_tensors(job.home / f"{RECALL_MODEL}.safetensors", "model", kept, description)
    model.load_state_dict(storage.under("best", kept))
    return records.make(RECALL_MODEL, {}, losses.validate(model, TASK.held_out("test", 256)))


def scores_table(stored: Stored) -> str:
    return markdown(["test loss", "test accuracy"], [[stored["values"]["loss"], stored["values"]["accuracy"]]])


def joint_run(arm_and_seed: tuple[str, int]) -> Stored:
    """The arms of one seed start from the same weights, and see the same sequences. The last weights are tested."""
    arm, seed = arm_and_seed
    label, method, in_training = ARMS[arm]
    model = backbones.recall_model(seed)
    handle = sas.sparsify(model, RECALL.block_size, RECALL.top_k, method=method)
    handle.change(**in_training)
    pretrain(model, JOINT_STEPS, seed)
    if handle.mode == "gated":
        handle.mode = "sparse"
    tested = measures.loss(handle, TASK.held_out("test", 64))
    trial = results.Trial("loss", RECALL.length, RECALL.top_k)
    return results.Run(arm, label, {trial: tested}, recipe={"seed": seed}).store()


def joint_training(job: Job) -> Stored:
    rows = job.map(joint_run, [(arm, seed) for arm in ARMS for seed in SEEDS])
    settings = {name: getattr(RECALL, name) for name in ("model", "length", "block_size", "top_k", "batch_size")}
    return records.make(job.name, settings | {"steps": JOINT_STEPS}, rows)


STUDIES = {
    RECALL_MODEL: Measurement("The tiny backbone that ships, with dense attention", shipped_model, scores_table),
    "sas-joint": Measurement("A tiny model and its selectors, trained together", joint_training, report.study),
}
