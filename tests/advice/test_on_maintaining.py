"""The advice of `check`, `repair` and `convert`, followed to the letter."""

import json
import os
import re
import shlex
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from support import (
    ROOT,
    advises,
    append_like_ams,
    assert_holds,
    contents,
    finding,
    record,
    rows,
    write_arrays,
    write_like_ams,
)

import amsrecord
from amsrecord import Recorder, convert
from amsrecord._cli import main

pytestmark = pytest.mark.usefixtures("here")


def cli(line, code=0):
    result = CliRunner().invoke(main, shlex.split(line.removeprefix("amsrecord ")))
    assert result.exit_code == code, result.output
    return " ".join(result.output.split())


def test_ranks_that_stop_at_different_steps():
    for rank in range(3):
        record("run", 30 + 20 * rank, per_step=10, rank=rank)
    finding(amsrecord.check("run"), "select(steps=slice(3))")
    assert len(amsrecord.open("run").select(steps=slice(3))) == 90


def test_leaving_rows_and_columns_out():
    inputs, outputs = rows(0, 1000)
    inputs[:, 1], inputs[500:], outputs[500:], outputs[7] = 0, 0, 0, np.nan
    with Recorder("run", "gas", store_predicate=True) as rec:
        rec.append(inputs, outputs, np.arange(1000) % 4 == 0)
    report, data = amsrecord.check("run"), amsrecord.open("run")
    finding(report, "select(finite=True)", "these 1 of the file's 1,000 rows")
    finding(report, "train on select(computed_by='physics')")
    finding(report, "leave it out with select(columns=...)")
    data = data.select(finite=True, computed_by="physics", columns=["input_0", "output_0"])
    assert convert(data, "clean.h5") == 749
    advice = finding(amsrecord.check("clean.h5"), "--sample coverage:")
    cli(re.search("`(.*)`", advice)[1].replace("SOURCE", "clean.h5").replace("DEST", "thin.h5"))
    assert 0 < len(amsrecord.open("thin.h5")) < len(amsrecord.open("clean.h5")) == 749


@pytest.mark.filterwarnings("ignore::amsrecord.AmsrecordWarning")
def test_leaving_files_out():
    record("run", 5), record("run", 7, domain="solid")
    write_arrays("run/model.h5", w=np.ones((3, 4)), b=np.ones(4))
    os.truncate(record("run", 5, rank=1), 100)
    report = amsrecord.check("run")
    finding(report, "Read one at a time")
    finding(report, "Nothing shows damage.")
    finding(report, "see what `amsrecord repair` can save", "Reading passes over it with")
    finding(amsrecord.repair("run"), "It is beyond `amsrecord repair`")
    assert "5 rows" in cli("convert run all.h5 --domain gas --skip-unreadable")
    assert_holds("all.h5", 5)


def test_a_torn_commit():
    path = shutil.copy(ROOT / "tests/fixtures/v1/torn_0.h5", ".")
    finding(amsrecord.check(path), "resume it or run `amsrecord repair`")
    finding(amsrecord.repair(path), "run it again with --apply")
    cli(f"repair {path} --apply")
    assert_holds(path, 4, (16, 1))


def test_a_file_that_repair_leaves():
    append_like_ams(write_like_ams("a.h5", 10, (2, 2), userblock_size=512), 10, 14)
    report = amsrecord.repair("a.h5", apply=True)
    finding(report.findings[0].message, "To copy its rows to a new file")
    with pytest.warns(amsrecord.AmsrecordWarning):
        convert(amsrecord.open("a.h5"), "b.h5")
    assert_holds("b.h5", 10, (2, 2))
    assert len(contents("a.h5")["input_0"]) == 14


@pytest.mark.slow
def test_targets():
    data = amsrecord.open(record("run", 5))
    with advises("set layout='parquet'"):
        convert(data, "o.parquet", layout="columns")
    convert(data, "o.parquet", layout="parquet")
    with advises("pass overwrite=True, or --overwrite"):
        convert(data, "o.parquet", layout="parquet")
    assert convert(data, "o.parquet", layout="parquet", overwrite=True) == 5
    with advises("through data.to_pandas()"):
        convert(data, "o.csv")
    assert data.to_pandas().to_csv().count("\n") == 6
    finding(cli("convert run o.h5 --sample 0.5", 2), "--sample must be uniform:F")
    cli("convert run o.h5 --sample uniform:1")
    assert_holds("o.h5", 5)
    finding(cli("plot run -o no/p.png", 2), "must be in an existing directory")
    os.mkdir("no")
    cli("plot run -o no/p.png")
    assert os.path.getsize("no/p.png")


def test_layouts():
    inputs, outputs = rows(0, 5)
    foreign = amsrecord.open(write_arrays("a.h5", x=inputs, y=outputs))
    with advises("which take any fields", "Append them to a Recorder"):
        convert(foreign, "b.h5", layout="columns")
    convert(foreign, "b.h5", layout="caffe")
    assert contents("b.h5")["x"].tolist() == inputs.tolist()
    with advises("Open just those, with fields=", "['data', 'label']"):
        write_arrays("a.h5", data=inputs, label=outputs, z=inputs)
        convert(amsrecord.open("a.h5"), "c.h5", layout="columns")
    convert(amsrecord.open("a.h5", fields=["data", "label"]), "c.h5", layout="columns")
    assert_holds("c.h5", 5)
    wide = amsrecord.open(write_arrays("a.h5", data=np.ones((5, 5000)), label=outputs))
    with advises("use layout='tensors' (--layout tensors)"):
        convert(wide, "d.h5", layout="columns")
    assert convert(wide, "d.h5", layout="tensors") == 5
    long = amsrecord.open(write_arrays("a.h5", x=np.arange(5, dtype=np.longdouble)))
    with advises("convert(..., dtype='float64')"):
        convert(long, "e.parquet", layout="parquet")
    convert(long, "e.parquet", layout="parquet", dtype="float64")
    assert pq.ParquetFile("e.parquet").read()["x"].to_pylist() == list(range(5))


def test_windows():
    windows = amsrecord.open(record("run", 30, per_step=10)).windows(2)
    with advises("convert windows without sample="):
        convert(windows, "w.h5", sample=amsrecord.UniformSampler(0.5))
    assert convert(windows, "w.h5") == 20


def test_what_a_table_leaves_out_is_in_the_json():
    for run in range(22):
        record("sweep", 1, run=f"r{run}")
    finding(cli("info sweep"), "more runs: see --json")
    assert len(json.loads(cli("info sweep --json"))["domains"][0]["runs"]) == 22
    write_arrays("a.h5", x=np.ones((2, 500)))
    finding(cli("stats a.h5"), "more: see --json")
    assert len(json.loads(cli("stats a.h5 --json"))["fields"]["x"]["mean"]) == 500


def test_sources_of_an_earlier_release():
    cli("sources lib")
    with open("lib/amsrecord.h", "w") as file:
        file.write("old")
    finding(cli("sources lib", 2), "or pass --overwrite")
    cli("sources lib --overwrite")
    assert os.path.getsize("lib/amsrecord.h") > 1000


def test_advice_on_other_programs_arrays():
    write_arrays("a.h5", x=np.ones((500, 2)), sea=np.tile([1, np.nan], (500, 1)))
    report = amsrecord.check("a.h5")
    assert "finite" not in finding(report, "leave out that column")
    assert amsrecord.check("a.h5", fields=["x"]).ok
    command = re.search("`(.*)`", finding(report, "--sample coverage:"))[1]
    cli(command.replace("SOURCE", "a.h5").replace("DEST", "b.h5"))
    assert 0 < len(amsrecord.open("b.h5")) < 500
    with advises("better name it *.h5"):
        amsrecord.open("a.h5").stats().save("s.json")


@pytest.mark.slow
@pytest.mark.parametrize("rows_since", [20, 150])
def test_a_restart_on_fewer_ranks(rows_since):
    paths = [record("run", 100, per_step=10, rank=rank) for rank in range(3)]
    for rank in range(2):
        record("run", rows_since, start=50, per_step=10, rank=rank, restart_step=5)
    report = amsrecord.check("run")
    assert "uneven_steps" not in [found.kind for found in report.findings]
    advice = finding(report, "restarted on fewer ranks", "drops those 50 rows")
    cli(re.search("`(.*)`", advice)[1] + " --apply")
    for path, count in zip(paths, [50 + rows_since, 50 + rows_since, 50]):
        assert_holds(path, count)
    assert not any("rollback" in found.advice for found in amsrecord.check("run").findings)
