"""The scenarios that all four languages play. Plain h5py judges each state that a crash leaves."""

import dataclasses
import shutil
from itertools import islice

import numpy as np
from crashes import kill_states, logging
from kinds import Kind
from support import (
    H5DUMP,
    ROOT,
    THOROUGH,
    append_like_ams,
    contents,
    h5dump_column,
    record,
    steps_in,
    write_like_ams,
)

import amsrecord
from amsrecord import Recorder


@dataclasses.dataclass
class Earlier:
    """An earlier run of a scenario's kind, which any language can have made."""

    count: int
    per_step: int | None
    chunk_rows: int = 4
    extras: bool = True  # whether it already had the scenario's

    def record(self, folder, kind, recorder):
        kind = kind if self.extras else dataclasses.replace(kind, extras=())
        with recorder(folder, "gas", chunk_rows=self.chunk_rows, **kind.options) as rec:
            for step, start in enumerate(range(0, self.count, size := self.per_step or self.count)):
                kind.append(rec, start, min(start + size, self.count), step=self.per_step and step)
        return rec.path


@dataclasses.dataclass
class Scenario:
    appends: tuple[int, ...]  # the rows of each; each is its own step and commit
    prepare: object = None  # makes the file that is already there, given its folder
    widths: tuple[int, int] = (2, 1)
    options: dict = dataclasses.field(default_factory=dict)
    stepped: bool = True
    grid: tuple | None = None
    extras: tuple = ()

    @property
    def kind(self):
        return Kind(self.widths, self.grid, self.extras, named=bool(self.grid))

    @property
    def wide(self):
        return (sum(self.widths) if self.grid is None else 2) + len(self.extras) > 14

    @property
    def is_pythons(self):
        """Whether it needs gzip, the background thread, or a file that HDF5 has written to."""
        is_ours = self.prepare in (None, of_version_1) or isinstance(self.prepare, Earlier)
        return not is_ours or bool(self.options.keys() & {"compression", "background"})


def earlier_run(count, per_step, widths=(2, 1), chunk_rows=4, **options):
    return lambda folder: record(
        folder, count, per_step=per_step, widths=widths, chunk_rows=chunk_rows, **options
    )


def killed_run(count, **options):
    def prepare(folder):
        with Recorder(folder / "live", "gas", flush_interval=0, **options) as rec:
            for step in range(2):
                Kind().append(rec, step * count // 2, (step + 1) * count // 2, step=step)
            return shutil.copyfile(rec.path, folder / rec.path.name)

    return prepare


def after_h5py(folder):
    append_like_ams(record(folder, 10, per_step=5, chunk_rows=1), 10, 150)


def of_version_1(folder):
    return shutil.copyfile(ROOT / "tests/fixtures/v1/native_0.h5", folder / "gas_0.h5")


GZIP, MANY = {"compression": "gzip"}, ("i4",) * 16
SCENARIOS = {
    "creation": Scenario((3, 2, 9), options={"chunk_rows": 4}, stepped=False),
    "default chunks": Scenario((700, 700)),
    "predicates, 12 columns": Scenario(
        (3, 6), widths=(8, 4), options={"chunk_rows": 4, "store_predicate": True}
    ),
    "second level": Scenario((3, 70, 1), Earlier(62, 31, 1), (1, 1)),
    "third level": Scenario((3, 65), Earlier(4094, 2047, 1), (1,)),
    "18 columns": Scenario((2, 3), Earlier(5, 5, 8), (15, 3)),
    "steps come later": Scenario((3,), Earlier(6, None)),
    "version 1": Scenario((3, 30), of_version_1, options={"restart_step": 1}),
    "rollback": Scenario((3, 30), Earlier(20, 5), options={"restart_step": 2}),
    "wide rollback": Scenario((), Earlier(9, 3), (15, 3), {"restart_step": 1}),
    "tensors": Scenario((3, 2, 9), options={"chunk_rows": 4}, grid=()),
    "rows larger than a page": Scenario((1, 2), options={"chunk_rows": 2}, grid=(30, 20)),
    "extras": Scenario((3, 9), options={"chunk_rows": 4}, extras=("f8", "i8", "?")),
    "states alone": Scenario((3, 2), None, (2,), {"chunk_rows": 4}, grid=(3,), extras=("f4",)),
    "many extras": Scenario((2,), Earlier(6, 3, 8), (1, 1), extras=MANY),
    "extras, weights and attributes come later": Scenario(
        (3,),
        Earlier(6, None, extras=False),
        options={"sample": amsrecord.UniformSampler(1), "attrs": {"eos": "ideal"}},
        extras=("i2",),
    ),
    "rollback of extras": Scenario(
        (2,), Earlier(6, 3, 8), (2, 1), {"restart_step": 1}, grid=(3,), extras=("i2", "f8")
    ),
    "wide rollback of extras": Scenario(
        (), Earlier(6, 3, 8), (1, 1), {"restart_step": 1}, extras=MANY
    ),
    "like AMS": Scenario((5, 300), lambda to: write_like_ams(to / "gas_0.h5", 900, (2, 2)), (2, 2)),
    "after h5py": Scenario((2, 50), after_h5py),
    "like today's AMS": Scenario(
        (2, 30),
        lambda to: Kind(grid=(2,)).write_like_ams(to / "gas_0.h5", 1000),
        grid=(2,),
        extras=("i4",),
    ),
    "in the background": Scenario((3, 9), options={"chunk_rows": 4, "background": True}),
    "joined writes in the background": Scenario(
        (6, 1, 7), None, (8, 2), {"chunk_rows": 4, "background": True}
    ),
    "gzip": Scenario((2, 1, 1, 9, 4), None, (1, 1), {"chunk_rows": 4, **GZIP}),
    "gzip, resumed": Scenario((1, 140), earlier_run(125, 125, (1, 1), 2, **GZIP), (1, 1)),
    "gzip, after a kill": Scenario((1, 3), killed_run(10, chunk_rows=4, **GZIP)),
    "gzip, after the hyperslab engine": Scenario(
        (5,), earlier_run(10, 5, engine="hyperslab", **GZIP)
    ),
    "gzip, rollback": Scenario(
        (1, 6), earlier_run(150, 5, (1, 1), 2, **GZIP), (1, 1), {"restart_step": 3}
    ),
    "gzip, rollback alone": Scenario(
        (), killed_run(10, chunk_rows=4, **GZIP), options={"restart_step": 1}
    ),
    "gzip, tensors and extras in the background": Scenario(
        (3, 40), None, (2,), {"chunk_rows": 2, "background": True, **GZIP}, True, (3,), ("i2",)
    ),
}


class Run:
    """A scenario, played once, and the checks on each state that it passed through."""

    def __init__(
        self, tmp_path, scenario, domain="gas", *, recorder=Recorder, maker=None, **options
    ):
        """`maker` records any earlier run, in place of `recorder`."""
        self.recorder = recorder
        self.scenario, self.domain, self.kind = scenario, domain, scenario.kind
        options = {**scenario.options, **self.kind.options, **options}
        self.predicate = scenario.options.get("store_predicate", False)
        self.folder = tmp_path / "crashed"
        self.folder.mkdir()
        if isinstance(scenario.prepare, Earlier):
            path = scenario.prepare.record(tmp_path, self.kind, maker or recorder)
        else:
            path = scenario.prepare and scenario.prepare(tmp_path)
        path = path or next(tmp_path.glob("*.h5"), None)
        self.before = path.read_bytes() if path else None
        old_steps = steps_in(contents(path)).tolist() if path else []
        with logging() as self.log:
            with recorder(tmp_path, domain, flush_interval=0, **options) as rec:
                rec.flush()  # which carries out a restart
                steps = old_steps[: rec.rows]
                # (entries logged, the step of each row) whenever a commit had returned
                self.commits = [(0, old_steps), (len(self.log), steps)]
                for step, count in enumerate(scenario.appends, 100):
                    self.append(rec, count, step if scenario.stepped else None)
                    if options.get("background"):
                        rec.flush()
                    steps = steps + [step if scenario.stepped else -1] * count
                    self.commits.append((len(self.log), steps))
                    rec.flush()
        self.path = self.folder / rec.path.name

    def append(self, rec, count, step):
        flags = np.arange(rec.rows, rec.rows + count) % 3 == 0 if self.predicate else None
        self.kind.append(rec, rec.rows, rec.rows + count, flags, step=step)

    def allowed(self, done):
        """The last commit that had returned, and the one under way."""
        last = max(index for index, (logged, _) in enumerate(self.commits) if logged <= done)
        return [steps for _, steps in self.commits[last : last + 2]]

    def judge(self, image, allowed, *, may_tear):
        """Check a state with plain h5py. Returns the step of each valid row."""
        self.path.unlink(missing_ok=True)
        if image is None:
            assert [] in allowed
            return []
        self.path.write_bytes(image)
        stored = contents(self.path)
        lengths = set()
        for name, expected in self.kind.columns(max(map(len, allowed))).items():
            assert np.array_equal(stored[name], expected[: len(stored[name])])
            lengths.add(len(stored[name]))
        if self.predicate:
            flags = stored["predicate"]
            assert np.array_equal(flags, np.arange(len(flags)) % 3 == 0)
            lengths.add(len(flags))
        assert lengths <= set(map(len, allowed))
        assert len(lengths) == 1 or may_tear
        steps = steps_in(stored)[: min(lengths)].tolist()
        assert steps in allowed
        self.kind.assert_extras(self.path, steps)
        if not may_tear:  # no value waits for whatever row comes next
            assert all(len(stored[name]) <= len(steps) for name in stored if "extras" in name)
        self.judge_our_reader(steps)
        return steps

    def judge_our_reader(self, steps):
        data = amsrecord.open(self.path, fields=["inputs"] if -1 in steps else None)  # no warning
        assert np.array_equal(data.read()["inputs"], self.kind.sides(0, len(steps))[0])
        assert not steps or data.locate(-1).step == steps[-1]

    def resume(self, steps, recorder=None):
        with (recorder or self.recorder)(
            self.folder,
            self.domain,
            store_predicate=self.predicate,
            chunk_rows=4,
            **self.kind.options,
        ) as rec:
            assert (rec.engine, rec.rows) == ("direct", len(steps))
            self.append(rec, 5, 999)
        stored = self.kind.assert_holds(self.path, len(steps) + 5)
        self.kind.assert_extras(self.path, steps + [999] * 5)
        assert steps_in(stored).tolist() == steps + [999] * 5

    def check_every_kill(self, every=1):
        states, shrinks = 0, self.kind.extras and "restart_step" in self.scenario.options
        for done, torn, image in islice(kill_states(self.before, self.log), 0, None, every):
            if image is None and states:
                continue  # nothing is visible yet, as in the state before
            steps = self.judge(
                image, self.allowed(done), may_tear=self.scenario.wide and (torn or shrinks)
            )
            if H5DUMP and steps and states % 5 == 0:
                expected = self.kind.columns(len(steps))[self.kind.first].ravel()
                dumped = h5dump_column(self.path, self.kind.first)
                assert np.array_equal(dumped[: len(expected)], expected)
            if THOROUGH or states % 3 == 1:
                self.resume(steps)
            states += 1
        return states
