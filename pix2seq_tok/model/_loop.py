"""The training loop."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import torch
from torch import Tensor, distributed

from .. import metrics
from .._base.files import write_bytes
from .._base.progress import progress
from .._base.seeds import derive
from . import _folder as files
from ._batches import Batches
from ._device import training_precision
from ._network import CropBatch, Network
from ._optimizer import PREFIX, Optimizers
from ._validation import Validation, advice, best_threshold, draw_curves, main_figures, write_report

# The learning rate rises, stays, and falls to zero. These are shares of the run.
_WARM_UP = 0.05
_DECAY = 0.7
_FIXED_STATISTICS = 0.1  # at the end, BatchNorm uses the statistics that it will predict with
_SAVE_SECONDS = 60


def loss_of(network: torch.nn.Module, batch: CropBatch) -> Tensor:
    device = next(network.parameters()).device
    settings: Any = getattr(network, "module", network).settings
    with training_precision(device, settings.precision):
        return network(batch.to(device))  # type: ignore[no-any-return]


@dataclass
class Trainer:
    """Trains a network, and on the first process also validates it and writes its folder."""

    network: Network
    batches: Batches
    validation: Validation
    state: files.State
    folder: Path
    say: Callable[[str], object]

    def __post_init__(self) -> None:
        self.settings = self.network.settings
        self.history = self.state.history
        self.optimizers = Optimizers(self.network)
        self.best: metrics.Evaluation | None = None

    def restore(self, tensors: dict[str, Tensor]) -> None:
        self.network.load_state_dict({name: x for name, x in tensors.items() if not name.startswith(PREFIX)})
        self.optimizers.restore(tensors)

    def fit(self, cache_bytes: float, reserve: float) -> None:
        """Train to the end of the budget. A budget in minutes keeps `reserve` seconds for the last validation."""
        history = self.history
        is_first = self.batches.rank == 0
        shared: torch.nn.Module = self.network
        if self.batches.world_size > 1:
            shared = torch.nn.parallel.DistributedDataParallel(self.network, find_unused_parameters=True)

        cpu_start = time.process_time() - history.cpu_seconds
        start = time.monotonic() - history.seconds
        saved = time.monotonic()
        done = len(history.losses)
        with progress("Training", self.settings.steps, shown=None if is_first else False) as advance:
            advance(done)
            for batch in self.batches.after(done, cache_bytes):
                before = history.progress
                step_start = time.monotonic()
                self._step(shared, batch)
                now = time.monotonic()
                history.cpu_seconds = round(time.process_time() - cpu_start, 1)
                history.seconds = round(now - start, 2)
                history.progress = self._progress(now - step_start, reserve)
                advance()

                is_due = _checks_by(history.progress, self.settings.checks) > _checks_by(before, self.settings.checks)
                if is_first and is_due:
                    self._validate()
                if history.progress >= 1:
                    break
                if is_first and (is_due or now > saved + _SAVE_SECONDS):
                    self._save()
                    saved = time.monotonic()
        if is_first:
            self._finish()

    def _step(self, shared: torch.nn.Module, batch: CropBatch) -> None:
        step = len(self.history.losses) + 1
        spent = self.history.progress
        torch.manual_seed(derive(self.settings.seed, step, self.batches.rank))
        shared.train()
        if spent >= 1 - _FIXED_STATISTICS:
            self.network.encoder.eval()
        loss = loss_of(shared, batch)
        if not loss.isfinite():
            raise ValueError(f"The loss is {loss.item()} at step {step}. Lower the config's learning_rate.")

        warm_up = max(spent, step / (self.settings.steps or 1)) / _WARM_UP
        rate = self.settings.learning_rate * min(warm_up, 1, (1 - spent) / _DECAY)
        loss.backward()  # type: ignore[no-untyped-call]
        self.optimizers.step(rate)
        self.history.losses.append(round(loss.item(), 4))

    def _progress(self, step_seconds: float, reserve: float) -> float:
        """The share of the steps that is done. Where minutes would run out first, it moves faster."""
        steps = self.settings.steps or 1
        done = len(self.history.losses)
        if not self.settings.minutes or done == steps:
            return done / steps
        seconds_left = max(60 * self.settings.minutes - self.history.seconds - reserve, 0)
        steps_left = min(steps - done, seconds_left / step_seconds)
        share = self.history.progress + (1 - self.history.progress) / (1 + steps_left)
        shared = [1.0 if steps_left < 1 else share]
        if self.batches.world_size > 1:  # all processes go by the first one's clock
            distributed.broadcast_object_list(shared)
        return shared[0]

    def _validate(self) -> None:
        """Score the validation images, and keep the weights if none did better."""
        history = self.history
        evaluation = self.validation.run(self.network)
        figures = main_figures(evaluation)
        score = next(iter(figures.values()), 0)
        if all(score >= earlier["score"] for earlier in history.checks):
            self.best = evaluation
            description = self.state.description
            description.score_threshold = best_threshold(evaluation, description.score_threshold)
            files.publish(self.folder, self.state, self.network.tok, self.network)
            if not history.checks:
                files.remove_results(self.folder)
        step = len(history.losses)
        history.checks.append({"step": step, "cpu_seconds": history.cpu_seconds, "score": score, "figures": figures})
        write_bytes(self.folder / files.HISTORY, msgspec.json.encode(history))
        draw_curves(self.folder, history)
        shown = {"loss": history.losses[-1], **figures}
        self.say(f"Step {step}: {', '.join(f'{name} {value:.3f}' for name, value in shown.items())}")

    def _save(self) -> None:
        files.write_state(self.folder, self.state, self.network.state_dict() | self.optimizers.state())

    def _finish(self) -> None:
        if self.best is None:  # the best weights are from before the run was stopped
            best = files.read_network(self.folder, files.read_description(self.folder), files.BEST)
            self.best = self.validation.run(best.placed(next(self.network.parameters()).device))
        files.write_weights(self.folder, files.LAST, self.network)
        (self.folder / files.STATE).unlink(missing_ok=True)
        write_report(self.folder, self.best)
        training = self.batches.views.dataset.annotations
        lines = [*self.best.class_lines(), f"The report on the best weights is {self.folder / files.REPORT}"]
        for line in (*lines, *advice(self.history, training, self.folder)):  # type: ignore[arg-type]
            self.say(line)


def _checks_by(progress: float, checks: int) -> int:
    return int(round(progress * checks, 9))
