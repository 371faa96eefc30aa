"""What SAB is trained on. `text` and `images` read data sets, and `examples` takes a user's."""

from teachkit.sab.tasks.synthetic import Adding, Copying
from teachkit.sab.tasks.task import BATCH, Batch, Task

__all__ = ["BATCH", "Adding", "Batch", "Copying", "Task"]
