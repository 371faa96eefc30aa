"""Where both papers' data comes from: seeded random numbers, the user's files and the Hugging Face Hub."""

from teachkit.data.seeds import drawing_from, generator, shuffled

__all__ = ["drawing_from", "generator", "shuffled"]
