import os

import pytest
from filelock import FileLock


@pytest.fixture(scope="session")
def toy(tmp_path_factory):
    """Trained once for all of pytest's workers."""
    from toy import Toy

    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if os.environ.get("PYTEST_XDIST_WORKER") else base) / "toy"
    with FileLock(folder.with_suffix(".lock")):
        model = Toy(folder)
        if not folder.exists():
            model.build()
    return model
