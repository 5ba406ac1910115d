"""Making ourselves known to fairseq."""

from functools import cache

from fairseq import options, tasks
from fairseq.tasks.translation import TranslationConfig, TranslationTask

from nlg_optverify.hosts import huggingface
from nlg_optverify.plugin.flags import TASK, with_our_flags


class OptverifyTranslationTask(TranslationTask):
    """Plain translation. Under `fairseq-generate`, choosing it is the same as `--optverify`."""


@cache
def register() -> None:
    """Idempotent. Nothing changes for a command that lacks our flags."""
    tasks.register_task(TASK, dataclass=TranslationConfig)(OptverifyTranslationTask)
    huggingface.register()
    options.parse_args_and_arch = with_our_flags(options.parse_args_and_arch)
