"""Start-up hook that lets fairseq 0.12.2 run on current Python, torch and numpy.

Every interpreter of the environment imports this file, so it imports nothing that is not loaded already.
No file of this package may import nlg_optverify: `--user-dir` has to be the first to do so.
"""

import os
import sys

OFF_SWITCH = "NLG_OPTVERIFY_NO_HOOK"
WATCHED_PACKAGES = ("fairseq", "hydra", "antlr4")


class RepairingFinder:
    """Leaves finding to the other finders, and has the repairs run when a watched module is executed."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> object:
        if name.partition(".")[0] not in WATCHED_PACKAGES:
            self._stay_ahead_of_pytest()
            return None
        from nlg_optverify_hook.loader import find_with_repairs

        return find_with_repairs(name, path, target)

    def _stay_ahead_of_pytest(self) -> None:
        """hydra ships a pytest plugin, so pytest's own finder would import it unrepaired and fail to start."""
        finders: list[object] = sys.meta_path  # type: ignore[assignment]
        if type(finders[0]).__name__ == "AssertionRewritingHook" and self in finders:
            position = finders.index(self)
            finders[: position + 1] = [self, *finders[:position]]


def install() -> None:
    if os.environ.get(OFF_SWITCH, "") not in ("", "0"):
        return
    # A virtual environment's .pth files can be read twice.
    if not any(isinstance(finder, RepairingFinder) for finder in sys.meta_path):
        sys.meta_path.insert(0, RepairingFinder())  # type: ignore[arg-type]
