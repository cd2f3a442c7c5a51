"""Loaders in several ranks, in copies, and under accelerate: each row once, each epoch once."""

import copy
import itertools
import json
import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import advises, python, record, run
from torch.utils.data import DataLoader, IterableDataset

import amsrecord
import amsrecord.torch


@pytest.fixture
def data(tmp_path):
    return amsrecord.open(record(tmp_path, 64))


def ids(batches):
    return [int(row) for batch in batches for row in batch["inputs"][:, 0]]


def epoch_of(data, number):
    loader = amsrecord.Loader(data, 8, shuffle=True)
    loader.set_epoch(number)
    return ids(loader)


RANKS = """
import json, sys, torch, amsrecord, amsrecord.torch
from torch.utils.data import DataLoader

def train(rank, loader, unsharded, data, folder):
    torch.distributed.init_process_group("gloo", f"file://{folder}/group", rank=rank, world_size=2)
    refusals = 0
    for use in (lambda: list(unsharded), lambda: amsrecord.Loader(data, 8)):
        try:
            use()
        except ValueError as error:
            refusals += "pass shard='auto' to share them out, or shard=(0, 1)" in str(error)
    assert refusals == 2 and len(list(amsrecord.torch.Loader(data, 8, shard=(0, 1)))) == 8
    epochs = []
    for turn in range(4):  # the ranks take turns, so shared counters would show every time
        if turn % 2 == rank:
            batches = DataLoader(loader, None, num_workers=2, multiprocessing_context="fork")
            epochs.append([int(row) for batch in batches for row in batch["inputs"][:, 0]])
        torch.distributed.barrier()
    json.dump(epochs, open(f"{folder}/{rank}.json", "w"))
    torch.distributed.destroy_process_group()

if __name__ == "__main__":
    data = amsrecord.open(sys.argv[1])
    loaders = [amsrecord.torch.Loader(data, 4, shuffle=True, shard=s) for s in ("auto", None)]
    arguments = (*loaders, data, sys.argv[1])
    torch.multiprocessing.start_processes(train, arguments, 2, start_method=sys.argv[2])
"""


@pytest.mark.slow
@pytest.mark.parametrize("method", ["spawn", "fork"])
def test_ranks_that_start_after_the_loader_was_built(tmp_path, data, method):
    (script := tmp_path / "ranks.py").write_text(RANKS)
    run([python("")[0], script, tmp_path, method])
    epochs = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2)]
    for number, (first, second) in enumerate(zip(*epochs, strict=True)):
        batches = [own[at : at + 4] for at in range(0, 32, 4) for own in (first, second)]
        assert list(itertools.chain(*batches)) == epoch_of(data, number)


@pytest.mark.slow
def test_a_loader_without_a_shard_in_an_mpi_job(tmp_path, data):
    source = """
        import pytest
        from mpi4py import MPI
        from support import advises
        data = amsrecord.open(sys.argv[1])
        with advises("pass shard='auto' to share them out, or shard=(0, 1)"):
            amsrecord.Loader(data, 32)
        (batch,) = amsrecord.Loader(data, 32, shard="auto")
        assert batch["inputs"][0, 0] == 32 * MPI.COMM_WORLD.rank
    """
    run(python(source, tmp_path, ranks=2))


def test_a_loader_without_a_shard_beside_a_running_mpi(data, monkeypatch):
    monkeypatch.setattr("amsrecord._base.ranks.world_size", lambda: 2)
    with advises("or shard=(0, 1) to get them all here"):
        amsrecord.Loader(data, 8)
    assert ids(amsrecord.Loader(data, 8, shard=(0, 1))) == list(range(64))


@pytest.mark.slow
def test_workers_around_a_loader_that_does_not_know_them(data):
    class Wrapped(IterableDataset):
        def __init__(self, **options):
            self.loader = amsrecord.Loader(data, 64, **options)

        def __iter__(self):
            return iter(self.loader)

    with advises("use amsrecord.torch.Loader", "pass shard=(0, 1)"):
        list(DataLoader(Wrapped(), batch_size=None, num_workers=2))
    assert len(list(DataLoader(Wrapped(shard=(0, 1)), batch_size=None, num_workers=2))) == 2


@pytest.mark.slow
def test_a_numpy_loader_in_one_worker_repeats_no_epoch(data):
    loader = amsrecord.Loader(data, 8, shuffle=True)

    class Wrapped(IterableDataset):
        def __iter__(self):
            yield from loader

    batches = DataLoader(Wrapped(), batch_size=None, num_workers=1)
    with pytest.raises(ValueError, match="or call set_epoch before each pass"):
        list(batches)
    for epoch in range(2):
        loader.set_epoch(epoch)
        assert ids(batches) == epoch_of(data, epoch)


PREPARED = """
import json, torch, amsrecord.torch
from accelerate import Accelerator

accelerator, data = Accelerator(cpu=True), amsrecord.open(sys.argv[1])

def rows_with(shard):
    loader = amsrecord.torch.Loader(data, 8, shuffle=True, shard=shard)
    batches = accelerator.prepare(torch.utils.data.DataLoader(loader, batch_size=None))
    return [int(row) for batch in batches for row in batch["inputs"][:, 0]]

for shard in (None, "auto"):
    try:
        sys.exit(f"{shard} gave {rows_with(shard)}")
    except ValueError as error:
        assert "shard=(0, 1)" in str(error) and "accelerate" in str(error)
json.dump(rows_with((0, 1)), open(f"{sys.argv[1]}/{accelerator.process_index}.json", "w"))
torch.distributed.destroy_process_group()  # or gloo's threads can abort the exit
"""


def test_a_shard_under_accelerate(data, monkeypatch):
    from accelerate.data_loader import prepare_data_loader

    def prepared(shard):
        loader = amsrecord.torch.Loader(data, 8, shard=shard)
        return ids(prepare_data_loader(DataLoader(loader, batch_size=None)))

    assert len(prepared((0, 2))) == 32  # a lone process shares nothing out
    monkeypatch.setattr("amsrecord._train.shard._process_group", lambda: (0, 2))
    with advises("would be lost: pass shard=(0, 1)"):
        prepared("auto")
    assert len(prepared((0, 1))) == 64


@pytest.mark.slow
def test_accelerate_never_shares_out_a_share(tmp_path, data):
    start = "import torch; torch.distributed.init_process_group('gloo', sys.argv[2], "
    start += "rank=int(os.environ['RANK']), world_size=2)"
    command = python(start + PREPARED, tmp_path, f"file://{tmp_path}/group")

    def rank(number):
        place = {"RANK": str(number), "LOCAL_RANK": str(number), "WORLD_SIZE": "2"}
        run(command, env=os.environ | place | {"MASTER_ADDR": "127.0.0.1", "OMP_NUM_THREADS": "1"})
        return json.loads((tmp_path / f"{number}.json").read_text())

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(rank, range(2))
    assert len(first) == 32 and sorted(first + second) == list(range(64))


def test_an_epoch_without_a_batch(data):
    with advises("would have no batch: pass remainder='pad'", ", or batch_size=", "16 or less"):
        amsrecord.Loader(data, 17, shard=(0, 4))
    assert ids(amsrecord.Loader(data, 16, shard=(3, 4))) == list(range(48, 64))
    (batch,) = amsrecord.Loader(data, 17, shard=(3, 4), remainder="pad")
    assert batch["inputs"][batch["mask"], 0].tolist() == list(range(51, 64))


@pytest.mark.slow
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda own: pickle.loads(pickle.dumps(own))])
def test_a_copy_goes_on_as_the_original_would_and_apart_from_it(data, clone):
    original = amsrecord.torch.Loader(data, 8, shuffle=True)
    assert ids(DataLoader(original, batch_size=None, num_workers=2)) == epoch_of(data, 0)
    for loader in (clone(original), original):
        for number in (1, 2):
            assert ids(DataLoader(loader, batch_size=None, num_workers=2)) == epoch_of(data, number)
        state = loader.state_dict(batches_consumed=3)
        assert (state["epoch"], state["rows_consumed"]) == (2, 24)


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("how", ["state", "set_epoch"])
def test_resuming_under_accelerate(data, how, workers):
    from accelerate.data_loader import prepare_data_loader

    loader = amsrecord.torch.Loader(data, 8, shuffle=True)
    loader.set_epoch(1)
    done = len(ids(itertools.islice(loader, 3))) * (how == "state")
    resumed = amsrecord.torch.Loader(data, 8, shuffle=True)
    resumed.load_state_dict(loader.state_dict()) if how == "state" else resumed.set_epoch(1)
    prepared = prepare_data_loader(DataLoader(resumed, batch_size=None, num_workers=workers))
    with advises("would replay an epoch", "call its own set_epoch(1)"):
        list(prepared)
    prepared.set_epoch(1)
    assert [ids(prepared), ids(prepared)] == [epoch_of(data, 1)[done:], epoch_of(data, 2)]


@pytest.mark.parametrize("workers", [0, 2])
def test_a_stateful_dataloader_under_accelerate_replays_no_epoch(data, workers):
    from accelerate.data_loader import prepare_data_loader

    def prepared():
        loader = amsrecord.torch.Loader(data, 8, shuffle=True)
        batches = DataLoader(loader, batch_size=None, num_workers=workers)
        return prepare_data_loader(batches, use_stateful_dataloader=True)

    first, second = prepared(), prepared()
    assert ids(first) == epoch_of(data, 0)
    next(iter(first))
    second.load_state_dict(first.state_dict())
    assert set(ids(second)) <= set(epoch_of(data, 1)[8:])
    with advises("would replay an epoch", "set_epoch(2)"):
        list(second)


def test_a_fork_while_a_thread_reads_ahead():
    source = """
        import signal, threading
        from amsrecord._train.feeds import ReadAhead
        ahead, begun, go_on = ReadAhead(10**15), threading.Event(), threading.Event()

        def load(key):
            if threading.current_thread() is not threading.main_thread():
                begun.set()
                go_on.wait()
            return key

        assert [ahead.get(0, 1, load) for _ in range(3)] == [0] * 3 and begun.wait(60)
        if not (child := os.fork()):
            signal.alarm(20)  # it would wait for a thread that it does not have
            os._exit(ahead.get(1, None, load) - 1)
        go_on.set()
        assert os.waitpid(child, 0)[1] == 0 and ahead.get(1, None, load) == 1
    """
    run(python(source))
