"""Sparse Attentive Backtracking (Ke et al., 2018): credit flows back through the memories that were read."""

from teachkit.sab.baselines import LSTM, Transformer
from teachkit.sab.initialise import initialise_for_novelty
from teachkit.sab.layer import SABLayer
from teachkit.sab.model import SAB
from teachkit.sab.released import ReleasedSAB
from teachkit.sab.run import Run, State
from teachkit.sab.tasks import Adding, Batch, Copying, Task
from teachkit.sab.weights import threshold_weights, top_k_softmax
from teachkit.sab.zoo import load, pretrained, save, snapshots

__all__ = [
    "LSTM",
    "SAB",
    "Adding",
    "Batch",
    "Copying",
    "ReleasedSAB",
    "Run",
    "SABLayer",
    "State",
    "Task",
    "Transformer",
    "initialise_for_novelty",
    "load",
    "pretrained",
    "save",
    "snapshots",
    "threshold_weights",
    "top_k_softmax",
]
