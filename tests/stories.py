"""The stories that all four languages play under a model of a lost node: each page has any of its
versions since the last sync, and the file any of its sizes."""

import dataclasses
import random

import numpy as np
from crashes import logging, lost_node_states
from kinds import Kind
from support import contents, steps_in

import amsrecord
from amsrecord import Recorder

FLUSH = "flush"


@dataclasses.dataclass
class Story:
    """What a job does. Each number is an append of that many rows, with a step and a commit."""

    calls: tuple
    before: tuple = ()  # the appends of an earlier job,
    killed: bool = False  # which may not have closed the file
    kind: Kind = dataclasses.field(default_factory=lambda: Kind((2, 1), None, ()))
    options: dict = dataclasses.field(default_factory=dict)
    restart: int | None = None
    attrs: dict | None = None  # that only the later job has


GZIP = {"compression": "gzip", "chunk_rows": 16}
STORIES = {
    "creation": Story((3, 5, FLUSH, 4, 600, 2)),
    "growing tree": Story((250, FLUSH, 5, 5, 130, FLUSH, 130, 9), options={"chunk_rows": 4}),
    "growing file": Story((5, FLUSH, 9000, 7, 9000), options={"chunk_rows": 1024}),
    "wide": Story((3, FLUSH, 6, 1, 7), kind=Kind((30, 4), None, ()), options={"chunk_rows": 4}),
    "wide, in the background": Story(
        (6, FLUSH, 1, FLUSH, 9, FLUSH, 2),
        kind=Kind((10, 2), None, ()),
        options={"chunk_rows": 4, "background": True, "flush_interval": None},
    ),
    "extras": Story((3, FLUSH, 6, 1), kind=Kind((2,), (2, 3), ("i4", "?"), named=True)),
    "gzip": Story((5, FLUSH, 7, 9, 14, 20, FLUSH, 3, 40, 16, 16), options=GZIP),
    "gzip resumed": Story((5, 20, FLUSH, 20), before=(7, 30), options=GZIP),
    "resumed": Story((3, 300, FLUSH, 2), before=(7, 30), options={"chunk_rows": 4}),
    "resumed after a kill": Story((3, 30), (7, 300, 2), killed=True, options={"chunk_rows": 4}),
    "rollback": Story((4, 6, 30), (7, 4, 6, 30), options={"chunk_rows": 4}, restart=1),
    "gzip rollback": Story((4, 6, 30, 9), (23, 4, 6, 30), options=GZIP, restart=1),
    "one column": Story((3, FLUSH, 6, 1), kind=Kind((1,)), options={"chunk_rows": 4}),
    "third level": Story((3, 70, 2), (4090,), kind=Kind((1,)), options={"chunk_rows": 1}),
    "weights": Story((3, FLUSH, 6), options={"sample": amsrecord.UniformSampler(1)}),
    "rollback of extras": Story((4,), (7, 4), kind=Kind(extras=("f8",)), restart=1),
    "gzip, whole chunks": Story((5, FLUSH, 14, 16, 16, 16), options=GZIP),
    "gzip, flushed": Story((5, FLUSH), options=GZIP),
    "new root": Story((256, FLUSH, 5), options={"chunk_rows": 4}),
    "new metadata": Story((3,), before=(7,), attrs={"gamma": 1.4}),
}


class Played:
    """A story, played once, with what the file may hold at each point of its log."""

    def __init__(self, folder, story, recorder=Recorder, maker=None):
        """`maker` is the earlier job's recorder, in place of `recorder`."""
        self.story, self.recorder, self.folder = story, recorder, folder / "crashed"
        self.folder.mkdir()
        self.options = {"flush_interval": 0, **story.kind.options, **story.options}
        self.before, steps = None, []
        if story.before:
            with (maker or recorder)(folder, "gas", **self.options) as rec:
                for step, count in enumerate(story.before):
                    steps += self.append(rec, count, step)
                self.before = rec.path.read_bytes()
            if story.killed:
                rec.path.write_bytes(self.before)
            self.before = rec.path.read_bytes()
        # (entries logged, the step of each row, whether that is synced) whenever a call returned
        self.moments = [(0, steps, not story.killed)]
        self.moments[:0] = [
            (0, steps[:n], False) for n in np.cumsum([0, *story.before]) if story.killed
        ]
        with logging() as self.log:
            restart = {} if story.restart is None else {"restart_step": story.restart}
            attrs = {"attrs": story.attrs} if story.attrs else {}
            with recorder(folder, "gas", **self.options, **restart, **attrs) as rec:
                if restart:
                    rec.flush()
                    steps = steps[: rec.rows]
                    self.moments.append((len(self.log), steps, True))
                for step, call in enumerate(story.calls, 100):
                    if call == FLUSH:
                        rec.flush()
                        assert rec.synced_rows == len(steps)
                    else:
                        steps = steps + self.append(rec, call, step)
                    self.moments.append((len(self.log), steps, call == FLUSH))
            self.moments.append((len(self.log), steps, True))
        self.path = self.folder / rec.path.name

    def append(self, rec, count, step):
        self.story.kind.append(rec, rec.rows, rec.rows + count, None, step=step)
        return [step] * count

    def allowed(self, done):
        """From the last moment that was synced to the end of the call that is under way."""
        past = [index for index, (logged, *_) in enumerate(self.moments) if logged <= done]
        first = max((index for index in past if self.moments[index][2]), default=0)
        return [steps for _, steps, _ in self.moments[first : past[-1] + 2]]

    def judge(self, done, image):
        kind, allowed = self.story.kind, self.allowed(done)
        self.path.unlink(missing_ok=True)
        steps = []
        if image is not None:
            self.path.write_bytes(image)
            data = amsrecord.open(self.path)
            steps = data.to_xarray()["step"].values.tolist() if len(data) else []
            assert np.array_equal(data.read()["inputs"], kind.sides(0, len(steps))[0])
        assert steps in allowed
        with self.recorder(self.folder, "gas", **self.options) as rec:
            assert rec.rows == len(steps)
            steps += self.append(rec, 21, 999)
        kind.assert_holds(self.path, len(steps))
        kind.assert_extras(self.path, steps)
        assert steps_in(contents(self.path)).tolist() == steps
        assert len(amsrecord.open(self.path).read()["inputs"]) == len(steps)

    def judge_states(self, samples, seed=0, every=1):
        states = list(lost_node_states(self.before, self.log, random.Random(seed), samples))
        for done, image in states[::every]:
            self.judge(done, image)
        return len(states)
