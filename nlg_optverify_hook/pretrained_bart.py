"""`translation_from_pretrained_bart` reads `self.args`, which its base class now calls `self.cfg`."""

from types import ModuleType
from typing import Any


class _ArgsFromConfig:
    """Unlike a property, this gives way to a subclass or fork that sets `self.args` itself."""

    def __get__(self, task: Any, owner: Any = None) -> Any:
        return self if task is None else task.cfg


def supply_args(module: ModuleType) -> None:
    task_class = module.TranslationFromPretrainedBARTTask
    if not hasattr(task_class, "args"):
        task_class.args = _ArgsFromConfig()
