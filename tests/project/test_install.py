"""The package as users get it."""

import os
import sys
import zipfile

import pytest
from support import BIN, ROOT, run

LOOPS = "amsrecord/_base/libloops.so"


def test_importing_loads_only_numpy_and_h5py():
    source = "import amsrecord, sys; print(*sys.modules)"
    loaded = {name.split(".")[0] for name in run([sys.executable, "-c", source]).stdout.split()}
    optional = {"mpi4py", "click", "rich", "torch", "pandas", "matplotlib", "pyarrow", "hdf5plugin"}
    assert {"numpy", "h5py"} <= loaded
    assert not loaded & optional


@pytest.mark.slow
def test_the_wheel_and_a_git_url_run_the_demo_without_mpi_or_a_compiler(tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("not a git checkout")
    run([BIN / "python", "-m", "pip", "wheel", "--no-deps", "-w", tmp_path, ROOT])
    (wheel,) = tmp_path.glob("*.whl")
    assert {"amsrecord/py.typed", LOOPS} <= set(zipfile.ZipFile(wheel).namelist())
    run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"])
    pip = [BIN / "python", "-m", "pip", "--python", tmp_path / "venv/bin/python", "install"]
    for index, source in enumerate(
        [[wheel], ["--force-reinstall", "--no-deps", f"git+file://{ROOT}"]]
    ):
        run([*pip, "--no-compile", *source], env={**os.environ, "CC": "no-such-compiler"})
        assert bool(list((tmp_path / "venv").rglob(LOOPS))) == (source == [wheel])
        done = run([tmp_path / "venv/bin/amsrecord", "demo", index, "--steps", 3], cwd=tmp_path)
        assert "3,000 rows" in done.stdout
    assert not list((tmp_path / "venv").rglob("libmpi*.so*"))
