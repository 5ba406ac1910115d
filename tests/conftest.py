import os
import shutil

import pytest
from filelock import FileLock


def built_once(tmp_path_factory, name, build):
    """A folder that all of pytest's workers share."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if os.environ.get("PYTEST_XDIST_WORKER") else base) / name
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            build(folder)
    return folder


@pytest.fixture(scope="session")
def toy(tmp_path_factory):
    from toy import Toy

    return Toy(built_once(tmp_path_factory, "toy", lambda folder: Toy(folder).build()))


@pytest.fixture(scope="session")
def released(toy, tmp_path_factory):
    return built_once(tmp_path_factory, "released", toy.release)


@pytest.fixture
def toy_as_wmt14(toy, tmp_path):
    """sacreBLEU downloads only what its folder lacks, so the toy text stands in for a test set."""
    import sacrebleu

    folder = tmp_path / "sacrebleu" / "wmt14"
    folder.mkdir(parents=True)
    for field in sacrebleu.DATASETS["wmt14"].fieldnames("en-de"):
        shutil.copy(toy.source if field == "src" else toy.reference, folder / f"wmt14.en-de.{field}")
    return folder.parent
