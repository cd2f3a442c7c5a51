import gc

import pytest
from hypothesis import HealthCheck, settings
from support import LAUNCHER_PREFIXES, SHARED

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_collection_finish():
    gc.freeze()  # or each full collection would go through all of torch and JAX


@pytest.fixture(autouse=True)
def no_launcher(monkeypatch):
    """The tests may themselves run inside a batch job."""
    import os

    for name in list(os.environ):
        if name.startswith(LAUNCHER_PREFIXES):
            monkeypatch.delenv(name)


@pytest.fixture(params=["direct", "hyperslab"])
def engine(request):
    return request.param


@pytest.fixture(params=["direct", "hyperslab", "background"])
def mode(request):
    """Options for each way of committing."""
    return {"background": True} if request.param == "background" else {"engine": request.param}


@pytest.fixture
def shared():
    if not SHARED.is_dir():
        pytest.skip(f"the files that other programs wrote are not in {SHARED}")
    return SHARED


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def python_reads(monkeypatch):
    """Every read goes through `os`, where a test can count it or make it fail."""
    monkeypatch.setattr("amsrecord._base.loops._library", None)


@pytest.fixture
def instant_syncs(monkeypatch):
    """For tests that model thousands of failures. They see each sync, but need not wait for it."""
    monkeypatch.setattr("os.fsync", lambda fd: None)
