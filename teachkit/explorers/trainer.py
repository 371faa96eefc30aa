"""A Train button. Training runs on a thread, so that Stop and the other explorers still answer."""

import threading
from collections.abc import Iterator
from contextlib import closing

import ipywidgets as widgets

from teachkit.experiments.loop import Progress, Training
from teachkit.explorers.explorer import look
from teachkit.explorers.frame import Frame, button, row


class Trainer(Frame):
    """A subclass gives `train` and `show_recorded`."""

    def __init__(self, seed: int, *settings: widgets.ValueWidget) -> None:
        super().__init__()
        self.stopping, self.thread = threading.Event(), threading.Thread()
        self.seed = widgets.BoundedIntText(seed, min=0, max=9999, description="seed", **look())
        self.settings = [self.seed, *settings]
        actions = {"Train": self.start, "Stop": self.stop, "Another seed": self.reseed, "Recorded run": self.go_back}
        self.buttons = {name: button(name, action) for name, action in actions.items()}
        self.buttons["Train"].button_style = "primary"
        self.status = widgets.Label()
        self.arrange(row([*self.buttons.values(), *self.settings]), self.status)
        self.go_back()
        self.enable(running=False)

    def train(self) -> str:
        """Returns how it ended."""
        raise NotImplementedError

    def show_recorded(self) -> None:
        raise NotImplementedError

    def validations(self, training: Training) -> Iterator[Progress]:
        """Trains until the end or Stop, and yields after each validation."""
        with closing(iter(training)) as steps:
            for now in steps:
                if self.stopping.is_set():
                    return
                if now.history[-1]["step"] == now.step:
                    self.status.value = (
                        f"Step {now.step:,}: {now.history[-1]['accuracy']:.1%} after {now.seconds:.0f} s."
                    )
                    yield now

    def start(self) -> None:
        if not self.thread.is_alive():
            self.stopping.clear()
            self.enable(running=True)
            self.status.value = "Starting. If the kernels have never run here, they compile first."
            self.thread = threading.Thread(target=self.run, daemon=True)
            self.thread.start()

    def stop(self) -> None:
        self.stopping.set()

    def reseed(self) -> None:
        self.seed.value += 1
        self.start()

    def go_back(self) -> None:
        self.show_recorded()
        self.status.value = "This is the recorded run. Press Train to make your own."

    def enable(self, running: bool) -> None:
        for control in (*self.buttons.values(), *self.settings):
            control.disabled = running != (control is self.buttons["Stop"])

    def run(self) -> None:
        try:
            self.status.value = self.train()
        except Exception as error:  # a thread's exception would show nowhere
            self.picture.fail(error)
            self.status.value = "Training failed."
        finally:
            self.enable(running=False)

    def __repr__(self) -> str:
        return "A Train button: choose Run > Run All Cells in JupyterLab to use it."
