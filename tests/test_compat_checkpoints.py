"""Checkpoints of every age load through torch's allow-list, and those that would run code do not."""

import argparse
import collections
import copy
import dataclasses
import operator
import os
import pathlib
import pickle
import typing

import numpy as np
import pytest
import torch
from compat_support import (
    ONE_EPOCH,
    SENTENCE_COUNT,
    SHORT_SEARCH,
    TINY_TRANSFORMER,
    fairseq,
    hypotheses,
    preprocess,
    python,
)
from fairseq import checkpoint_utils
from fairseq.data import Dictionary
from fairseq.dataclass.configs import OptimizationConfig
from fairseq.logging import meters
from fairseq.models.transformer import TransformerConfig
from omegaconf import OmegaConf

OPT_IN = "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"
needs_allow_list = pytest.mark.skipif(torch.__version__ < "2.6", reason="older torch loads any pickle")


class Call:
    """Pickled as a call of `function`."""

    def __init__(self, function, *arguments):
        self.call = (function, arguments)

    def __reduce__(self):
        return self.call


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compat")
    preprocess(folder)
    fairseq("train", f"bin --arch transformer {TINY_TRANSFORMER} {ONE_EPOCH}", folder)
    return folder


@pytest.fixture
def state(trained):
    return torch.load(trained / "checkpoints/checkpoint_last.pt", weights_only=False)


def generate(trained, checkpoint, **options):
    return fairseq("generate", f"bin --path {checkpoint} {SHORT_SEARCH}", trained, **options)


@pytest.fixture(scope="module")
def expected_output(trained):
    lines = hypotheses(generate(trained, "checkpoints/checkpoint_last.pt"))
    assert len(lines) == SENTENCE_COUNT
    return lines


def reload(state, extra, path):
    torch.save({**state, "extra": extra}, path)
    return checkpoint_utils.load_checkpoint_to_cpu(str(path))["extra"]


def test_layout_of_release_0_9(trained, state, expected_output, tmp_path):
    """A Namespace in place of a config, pickled meters under their old module name, and torch's old file format."""
    state["args"] = state.pop("cfg")["model"]
    state["extra_state"]["best"] = np.float64(3.5)
    state["extra_state"]["train_meters"] = collections.OrderedDict(
        loss=meters.AverageMeter(), wps=meters.TimeMeter(), wall=meters.StopwatchMeter()
    )
    path = tmp_path / "old.pt"
    torch.save(state, path, _use_new_zipfile_serialization=False)
    old_names = path.read_bytes().replace(b"fairseq.logging.meters", b"fairseq.meters")
    path.write_bytes(old_names.replace(b"numpy._core", b"numpy.core"))
    assert hypotheses(generate(trained, path)) == expected_output


def test_old_file_format_keeps_dtypes_and_views(state, tmp_path):
    matrix = torch.arange(6.0).reshape(2, 3)
    tensors = [matrix, matrix.T[1:], matrix.half(), matrix.long(), matrix.byte(), torch.empty(0)]
    torch.save({**state, "extra": tensors}, tmp_path / "old.pt", _use_new_zipfile_serialization=False)
    loaded = checkpoint_utils.load_checkpoint_to_cpu(str(tmp_path / "old.pt"))["extra"]
    torch.testing.assert_close(loaded, tensors, rtol=0, atol=0)
    assert loaded[1].data_ptr() == loaded[0][0, 1:].data_ptr()


@needs_allow_list
@pytest.mark.parametrize(("extra", "kept", "problem"), [(Call(os.getcwd), None, "getcwd"), (0, -1, "cut short")])
def test_old_file_format_is_checked_too(extra, kept, problem, state, tmp_path):
    path = tmp_path / "old.pt"
    torch.save({**state, "extra": extra}, path, _use_new_zipfile_serialization=False)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(pickle.UnpicklingError, match=f"refusing to load .*{problem}"):
        checkpoint_utils.load_checkpoint_to_cpu(str(path))


def test_typed_omegaconf_containers(state, tmp_path):
    config = OmegaConf.create({"optimization": OmegaConf.structured(OptimizationConfig), "alias": "${sizes}"})
    config.sizes = [1, 2.5, "three", None]
    loaded = reload(state, config, tmp_path / "config.pt")
    assert OmegaConf.to_container(loaded) == OmegaConf.to_container(config)
    assert copy.deepcopy(loaded).alias[2] == "three"


@pytest.mark.parametrize(
    "value",
    [
        np.float32(1.5),
        np.int64(-3),
        np.bool_(True),
        np.str_("text"),
        np.arange(6.0).reshape(2, 3).T,
        np.array([1, 2], dtype=">i4"),
        np.array([]),
    ],
    ids=repr,
)
def test_numpy_values_survive_loading_and_saving_again(value, state, tmp_path):
    loaded = reload(state, value, tmp_path / "numpy.pt")
    saved_again = pickle.loads(pickle.dumps(loaded))
    np.testing.assert_array_equal(loaded, value)
    np.testing.assert_array_equal(saved_again, value)
    assert type(saved_again) is type(value)


def test_dictionaries_paths_and_types(state, tmp_path):
    dictionary = Dictionary()
    dictionary.add_symbol("word")
    extra = [dictionary, argparse.Namespace(data=pathlib.PurePosixPath("/data")), typing.Optional[typing.List[int]]]  # noqa: UP006
    assert reload(state, extra, tmp_path / "extra.pt") == extra


@needs_allow_list
@pytest.mark.parametrize(
    ("payload", "named"),
    [
        (Call(os.getcwd), "getcwd"),
        (Call(eval, "1"), "eval"),
        (Call(getattr, "text", "upper"), "getattr"),
        (Call(collections.defaultdict, print), "print"),
        (Call(type, "Name", (), {}), "builtins.type"),
        (Call(type, argparse.Namespace), "builtins.type"),
        (Call(operator.getitem, {"key": 1}, "key"), "getitem"),
        (Call(operator.getitem, typing.Optional, "print(1)"), "getitem"),
        (Call(operator.getitem, typing.Union, argparse.Namespace), "getitem"),
        (np.array([None]), "numpy.dtype"),
        (np.zeros(1, dtype=[("field", "O")]), "numpy.dtype"),
    ],
)
def test_anything_else_is_refused(payload, named, state, tmp_path):
    with pytest.raises(pickle.UnpicklingError, match=rf"^refusing to load \S*bad.pt: .*{named}.*{OPT_IN}=1$"):
        reload(state, payload, tmp_path / "bad.pt")


@needs_allow_list
def test_allowed_names_do_not_lead_to_dangerous_constructors(state, tmp_path):
    pointers = Call(np.ndarray, (1,), "O", b"\x01" * 8)
    array, config_class, path = reload(state, [pointers, TransformerConfig, tmp_path], tmp_path / "tame.pt")
    assert array.size == 0
    assert not dataclasses.is_dataclass(config_class)
    assert not hasattr(path, "unlink")


@needs_allow_list
def test_allow_list_is_left_as_the_user_had_it(state, tmp_path):
    with torch.serialization.safe_globals([argparse.Namespace, np.dtype]):
        before = set(torch.serialization.get_safe_globals())
        assert reload(state, np.float64(2), tmp_path / "plain.pt") == 2
        assert set(torch.serialization.get_safe_globals()) == before


@needs_allow_list
def test_generate_refuses_in_one_line_until_the_user_opts_in(trained, state, expected_output, tmp_path):
    path, witness = tmp_path / "code.pt", tmp_path / "witness"
    torch.save({**state, "extra": Call(os.mkdir, str(witness))}, path)

    refused = generate(trained, path, check=False)
    assert refused.returncode == 1
    assert "Traceback" not in refused.stderr
    assert all(part in refused.stderr.splitlines()[-1] for part in (str(path), "mkdir", f"{OPT_IN}=1"))
    assert not witness.exists()

    assert hypotheses(generate(trained, path, **{OPT_IN: "1"})) == expected_output
    assert witness.exists()


@needs_allow_list
def test_code_in_a_setting_that_fairseq_evaluates_is_refused(trained, state, tmp_path):
    path, witness = tmp_path / "setting.pt", tmp_path / "witness"
    code = f"__import__('os').mkdir('{witness}')"
    state["cfg"]["model"] = argparse.Namespace(_name="fconv", arch="fconv", encoder_layers=code)
    torch.save(state, path)
    refused = generate(trained, path, check=False)
    assert refused.stderr.splitlines()[-1].startswith(f"error: refusing to load {path}: fairseq would run")
    assert not witness.exists()


def test_training_resumes_with_bleu_counts_and_an_expression_that_the_user_typed(trained, tmp_path):
    training = f"{trained}/bin --arch transformer {TINY_TRANSFORMER} {ONE_EPOCH} --adam-betas tuple([0.9,0.98])"
    training += ' --eval-bleu --eval-bleu-args {"beam":1,"max_len_b":3}'
    fairseq("train", training, tmp_path)
    fairseq("train", f"{training} --max-epoch 2", tmp_path)
    resumed = checkpoint_utils.load_checkpoint_to_cpu(str(tmp_path / "checkpoints/checkpoint_last.pt"))
    assert resumed["optimizer_history"][-1]["num_updates"] == 4


BROADCAST = """
import os, sys, torch
from fairseq import checkpoint_utils, distributed_utils

rank = int(os.fork() == 0)
torch.distributed.init_process_group("gloo", init_method="file://" + sys.argv[1], rank=rank, world_size=2)
state = checkpoint_utils.load_checkpoint_to_cpu(sys.argv[2]) if rank == 0 else None
state = distributed_utils.broadcast_object(state, 0, torch.distributed.group.WORLD, torch.device("cpu"))
os.write(1, b"%d %d;" % (state["cfg"].model.encoder_embed_dim, len(state["model"])))  # one write cannot interleave
torch.distributed.barrier()
if rank == 0:
    os.wait()
os._exit(0)
"""


def test_checkpoint_is_broadcast_to_another_rank(trained, state, tmp_path):
    result = python("-c", BROADCAST, tmp_path / "rendezvous", trained / "checkpoints/checkpoint_last.pt")
    assert result.stdout.count(f"16 {len(state['model'])};") == 2
