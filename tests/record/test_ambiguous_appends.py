"""Arguments that could be stored wrongly are refused, and the advice gives the right values."""

import ast
import re

import h5py
import numpy as np
import pandas as pd
import pint
import pyarrow as pa
import pytest
import xarray as xr
from support import advises, contents, table

import amsrecord
from amsrecord import Recorder

RNG = np.random.default_rng(0)
UNITS = pint.UnitRegistry()


def proposed_shapes(message):
    return [ast.literal_eval(text) for text in re.findall(r"shapes=({.*?})", message)]


@pytest.mark.parametrize(
    ("shape", "components"),
    [
        ((50, 3, 3), (3, 3)),
        ((50, 2, 2), (2, 2)),
        ((50, 3), (3,)),
        ((50, 2), (2,)),
        ((50, 6), (6,)),
        ((50, 9), (9,)),
        ((5, 7, 3), (3,)),
        ((50, 3, 1), (3, 1)),
        ((50, 6, 6), (6, 6)),
    ],
)
def test_undeclared_components(tmp_path, shape, components):
    x, f = RNG.random((2, *shape))
    with Recorder(tmp_path, "gas") as rec:
        with advises(
            "For a vector or tensor, pass Recorder(..., shapes=", "'x'", str(shape)
        ) as said:
            rec.append({"x": x}, {"f": f})
        rec.append({"x": np.ones(4)}, {"f": np.ones(4)})
        with advises("of its own, as on a mesh, pass shapes="):
            rec.append({"x": x}, {"f": f})
    assert contents(rec.path)["input_0"].tolist() == [1] * 4
    for shapes, width in zip(proposed_shapes(said[0]), (np.prod(components), 1), strict=True):
        with Recorder(tmp_path / str(width), "gas", shapes=shapes) as rec:
            rec.append({"x": x}, {"f": f})
        np.testing.assert_array_equal(table(contents(rec.path), "output"), f.reshape(-1, width))


@pytest.mark.parametrize(
    "shape", [(3,), (3, 1), (4, 50), (50, 4, 1), (16, 16), (4, 4, 6), (4, 4, 9)]
)
def test_meshes_that_look_like_nothing_else_need_no_declaration(tmp_path, shape):
    with Recorder(tmp_path, "gas") as rec:
        rec.append({"a": (a := RNG.random(shape))}, {"b": a})
    np.testing.assert_array_equal(contents(rec.path)["input_0"], a.ravel())


@pytest.mark.parametrize("components", [(3,), (2,), (3, 3)])
def test_components_that_come_first(tmp_path, components):
    f = RNG.random((*components, 50))
    with Recorder(tmp_path, "gas") as rec, advises("move those axes behind the rows") as said:
        rec.append({"f": f}, {"g": f})
    for shapes, given in zip(proposed_shapes(said[0]), (np.moveaxis(f, -1, 0), f)):
        with Recorder(tmp_path / str(len(shapes)), "gas", shapes=shapes) as rec:
            rec.append({"f": given}, {"g": given})
        np.testing.assert_array_equal(table(contents(rec.path), "input").ravel(), given.ravel())


def test_the_state_of_one_step_on_a_grid(tmp_path):
    with Recorder(tmp_path, "flow", grid=(8, 8)) as rec, advises("(4,) could be components"):
        rec.append({"q": np.ones((4, 8, 8))}, step=0)
    for shape, rows in (((4,), 1), ((), 4)):
        with Recorder(tmp_path / str(rows), "flow", grid=(8, 8), shapes={"q": shape}) as rec:
            rec.append({"q": np.ones((4, 8, 8))}, step=0)
        assert len(contents(rec.path)["input_data"]) == rows


def test_later_patches_of_a_mesh_may_have_any_shape(tmp_path):
    with Recorder(tmp_path, "gas") as rec:
        for shape in ((4, 5), (4, 3), (2, 7)):
            rec.append({"a": np.ones(shape)}, {"b": np.ones(shape)})
    assert len(contents(rec.path)["input_0"]) == 46


def test_a_declared_quantity_shows_the_mesh_of_the_others(tmp_path):
    with Recorder(tmp_path, "gas", shapes={"stress": (2, 2)}) as rec:
        rec.append({"density": np.ones((7, 3))}, {"stress": np.ones((7, 3, 2, 2))})
    assert table(contents(rec.path), "output").shape == (21, 4)


def test_an_undeclared_vector_on_a_grid(tmp_path):
    snapshot = {"velocity": RNG.random((2, 8, 8)), "pressure": RNG.random((8, 8))}
    with Recorder(tmp_path, "flow", grid=(8, 8)) as rec, advises("components or more rows") as said:
        rec.append(snapshot)
    with Recorder(tmp_path, "flow", grid=(8, 8), shapes=proposed_shapes(said[0])[0]) as rec:
        rec.append(snapshot)
        rec.append({name: np.stack([values] * 2) for name, values in snapshot.items()})
    expected = np.concatenate([snapshot["velocity"], snapshot["pressure"][None]])
    np.testing.assert_array_equal(contents(rec.path)["input_data"], [expected] * 3)


def test_an_undeclared_list_column_of_a_table(tmp_path):
    column = pa.FixedSizeListArray.from_arrays(np.arange(20.0), 5)
    with Recorder(tmp_path, "gas") as rec, advises("components or more rows", "(5,)"):
        rec.append(pa.table({"species": column}))


X = xr.DataArray(np.arange(4.0), coords={"x": np.arange(4)})
Y = xr.DataArray(10 * np.arange(4.0), coords={"y": np.arange(4)})
A = pd.Series([1.0, 2.0, 3.0, 4.0], name="a")
B = (10 * A).rename("b")
FRAME = (X + Y).to_pandas()
CELLS = xr.DataArray(np.arange(4.0), dims="cell", coords={"id": ("cell", [7, 5, 9, 8])})
MISPAIRED = {
    "a stacked Series": lambda rec: rec.append({"a": (X + Y).to_series()}, {"b": Y + X}),
    "a sorted one": lambda rec: rec.append({"a": (X + Y).to_series().sort_values()}, {"b": X + Y}),
    "a mesh's axes": lambda rec: rec.append({"a": FRAME}, {"b": Y + X}),
    "a mesh's columns": lambda rec: rec.append({"a": FRAME}, {"b": FRAME.iloc[:, ::-1]}),
    "numbers of cells": lambda rec: rec.append({"a": CELLS}, {"b": CELLS[::-1]}),
    "xarray's sides": lambda rec: rec.append({"a": X + Y}, {"b": Y + X}),
    "xarray's columns": lambda rec: rec.append({"a": X + Y, "b": Y + X}),
    "xarray's dimensions": lambda rec: rec.append({"a": X}, {"b": Y}),
    "xarray's coordinates": lambda rec: rec.append({"a": X + Y}, {"b": (X + Y)[::-1]}),
    "xarray's variables": lambda rec: rec.append({"a": (X + Y).variable}, {"b": Y + X}),
    "xarray's mask": lambda rec: rec.append({"a": X + Y}, where=Y + X > 5),
    "xarray's extra": lambda rec: rec.append({"a": X + Y}, extras={"id": Y + X}),
    "a mapping of Series": lambda rec: rec.append({"a": A, "b": B[::-1]}),
    "a list of Series": lambda rec: rec.append([A, B[::-1]]),
    "Series as sides": lambda rec: rec.append(A, B[::-1]),
    "a mask": lambda rec: rec.append(A.to_frame(), where=(B > 15)[::-1]),
    "an extra": lambda rec: rec.append(A.to_frame(), extras={"id": B[::-1]}),
    "a table of extras": lambda rec: rec.append({"a": A}, extras=B[::-1].to_frame()),
    "after a plain array": lambda rec: rec.append({"n": A.values, "a": A}, {"b": B[::-1]}),
}


@pytest.mark.parametrize("case", MISPAIRED)
def test_labels_that_disagree(tmp_path, case):
    with Recorder(tmp_path, "gas") as rec:
        with advises("would not line up", "pass their .values"):
            MISPAIRED[case](rec)
        rec.append({"a": X + Y}, {"b": (Y + X)[::-1].transpose("x", "y").reindex_like(X + Y)})
        rec.append({"a": A}, {"b": A[::-1].reindex_like(B)}, where=B > 15)
    stored = contents(rec.path)
    assert len(stored["input_0"]) == 19
    np.testing.assert_array_equal(stored["input_0"], stored["output_0"])


def test_labels_of_different_kinds_that_agree(tmp_path):
    with Recorder(tmp_path, "gas") as rec:
        rec.append({"a": (X + Y).to_series()}, {"b": X + Y})
        rec.append({"a": FRAME}, {"b": X + Y})
        rec.append({"a": CELLS.sortby("id")}, {"b": CELLS[::-1].sortby("id")})
        rec.append({"a": CELLS}, {"b": CELLS.assign_coords(id=CELLS.id + 0.5)})
    stored = contents(rec.path)
    np.testing.assert_array_equal(stored["input_0"], stored["output_0"])


STATE = pd.DataFrame({"rho": [1.0, 2.0], "e": [10.0, 20.0]})


@pytest.mark.parametrize(
    ("options", "first", "second"),
    [
        ({"grid": (4, 4)}, {"u": X + Y}, {"u": (X + Y)[::-1]}),
        ({}, xr.DataArray(STATE), xr.DataArray(STATE[["e", "rho"]])),
        ({"input_names": ["rho", "e"]}, STATE.values, xr.DataArray(STATE[["e", "rho"]])),
        ({"shapes": {"v": (2,)}}, {"v": STATE}, {"v": STATE[["e", "rho"]]}),
    ],
)
def test_an_axis_whose_labels_change_their_order(tmp_path, options, first, second):
    with Recorder(tmp_path, "gas", **options) as rec:
        rec.append(first)
        with advises("axis 1 of inputs", "keep to that order"):
            rec.append(second)
        rec.append(first)


@pytest.mark.parametrize("declared", [False, True])
def test_the_unit_in_xarrays_attrs(tmp_path, declared):
    with Recorder(tmp_path, "gas", units={"u": "K"} if declared else None) as rec:
        rec.append({"u": X if declared else X.assign_attrs(units="K")})
        with advises("'u' has the unit 'degC' in its attrs", "pass its .values"):
            rec.append({"u": (celsius := X.assign_attrs(units="degC"))})
        rec.append({"u": (celsius + 273.15).values})
    assert amsrecord.open(tmp_path).units == {"u": "K"}


def test_a_predicate_in_another_order(tmp_path):
    with Recorder(tmp_path, "gas", store_predicate=True) as rec, advises("different indexes"):
        rec.append(A, B, (A > 2)[::-1])


def test_an_order_that_changes_between_appends(tmp_path):
    with Recorder(tmp_path, "flow", grid=(4, 4)) as rec:
        rec.append({"u": X + Y})
        with advises("keep to that order, as with .transpose()"):
            rec.append({"u": Y + X})
        rec.append({"u": (Y + X).transpose()})
    np.testing.assert_array_equal(contents(rec.path)["input_data"], [[X + Y]] * 2)
    with Recorder(tmp_path, "gas") as rec:
        rec.append([A, B])
        with advises("has the order ('b', 'a')"):
            rec.append([B, A])


@pytest.mark.parametrize("order", [(0, 1), (1, 0), (0, 1, 2), (1, 2, 0), (2, 0, 1)])
@pytest.mark.parametrize("in_table", [False, True])
def test_arrows_tensors_keep_their_logical_order(tmp_path, order, in_table):
    stored = RNG.random((5, 3, 3, 4)[: len(order) + 1])
    kind = pa.fixed_shape_tensor(pa.float64(), stored.shape[1:], permutation=order)
    flat = pa.FixedSizeListArray.from_arrays(stored.ravel(), stored[0].size)
    column = pa.ExtensionArray.from_storage(kind, flat)
    logical = stored.transpose(0, *np.add(order, 1))
    if len(order) == 2 and int(pa.__version__.split(".")[0]) > 15:  # which cannot permute
        np.testing.assert_array_equal(column.to_numpy_ndarray(), logical)
    with Recorder(tmp_path, "gas", shapes={"t": logical.shape[1:]}) as rec:
        rec.append(pa.table({"t": column}) if in_table else {"t": column}, np.zeros(5))
    np.testing.assert_array_equal(table(contents(rec.path), "input"), logical.reshape(5, -1))


def test_a_quantitys_unit_is_stored_and_checked(tmp_path):
    length, speed = np.arange(4.0) * UNITS.m, xr.DataArray(np.ones((4, 2)) * UNITS("m/s"))
    with Recorder(tmp_path, "gas", shapes={"v": (2,)}, units={"v": "m/s"}) as rec:
        rec.append({"x": length, "dt": 2 * UNITS.s}, {"v": speed})
        with advises("convert it with .to(", "'centimeter'", "'meter'"):
            rec.append({"x": length.to("cm"), "dt": 2 * UNITS.s}, {"v": speed})
        rec.append({"x": length.to("cm").to("meter"), "dt": 2.0}, {"v": speed})
    with h5py.File(rec.path) as file:
        assert file["input_0"][:].tolist() == [0, 1, 2, 3] * 2
        assert file.attrs["input_units"].tolist() == ["meter", "second"]
        assert file.attrs["output_units"].tolist() == ["m/s"] * 2
    with Recorder(tmp_path, "gas") as rec, advises("'v[0]' has the unit 'kilometer / second'"):
        rec.append({"x": length, "dt": 2.0}, {"v": speed.data.to("km/s")})


def test_a_unit_that_has_no_place_is_refused(tmp_path):
    with Recorder(tmp_path, "gas") as rec:
        with advises("only inputs and outputs can store one"):
            rec.append(np.ones(3), extras={"time": 2 * UNITS.ms})
        rec.append(np.ones(3), extras={"time": (2.0 * UNITS.ms).magnitude})
        with advises("none for it: pass its plain numbers"):
            rec.append(np.ones(3) * UNITS.m, extras={"time": 2.0})
    assert contents(rec.path)["amsrecord/extras/time"].tolist() == [2] * 3
    with advises("attrs['dx'] has the unit 'meter'"):
        Recorder(tmp_path, "gas", attrs={"dx": 1 * UNITS.m})


@pytest.mark.parametrize("moves", [False, True])
def test_a_mask_that_keeps_other_cells_makes_no_windows(tmp_path, mode, moves):
    cells = np.arange(6.0)
    with Recorder(tmp_path, "gas", **mode) as rec:
        for step in range(5):
            for block in (0, 1):
                mask = np.roll(cells < 2 + block, step * moves)
                rec.append(cells + 10 * block, cells, step=step, where=mask)
    assert len(contents(rec.path)["input_0"]) == 25
    if moves:
        with advises("It was recorded with a where= mask that changed: record with one mask"):
            amsrecord.open(tmp_path).windows(2)
    else:
        pairs = amsrecord.open(tmp_path).windows(2).read()["inputs"]
        assert len(pairs) == 20 and (pairs[:, 0] == pairs[:, 1]).all()


@pytest.mark.parametrize("shift", [0, 2])
def test_a_mask_that_changes_between_recorders(tmp_path, mode, shift):
    cells = np.arange(4.0)
    for step in range(2):
        with Recorder(tmp_path, "gas", **mode) as rec:
            rec.append(cells, cells, step=step, where=np.roll(cells < 2, step * shift))
    if shift:
        with advises("a where= mask that changed"):
            amsrecord.open(tmp_path).windows(2)
    else:
        assert amsrecord.open(tmp_path).windows(2).column("input_0").tolist() == [[0, 0], [1, 1]]


def test_runs_that_differ_only_in_their_outputs_draw_their_own_samples(tmp_path):
    cells, samples = np.arange(200.0), set()
    for number in range(8):
        with Recorder(tmp_path / str(number), "gas", sample=amsrecord.UniformSampler(0.1)) as rec:
            rec.append(cells, cells * number)
        samples.add(tuple(contents(rec.path)["input_0"]))
    assert len(samples) == 8


@pytest.mark.slow
@pytest.mark.parametrize("sampler", [amsrecord.UniformSampler, amsrecord.CoverageSampler])
@pytest.mark.parametrize("differ_in", ["run", "attrs", "later values"])
def test_each_run_of_a_sweep_draws_its_own_sample(tmp_path, sampler, differ_in):
    def kept(folder, number):
        options = {"run": {"run": f"job{number}"}, "attrs": {"attrs": {"nu": number}}}
        cells, late = np.arange(1000), number * (differ_in == "later values")
        with Recorder(folder, "gas", sample=sampler(0.1), **options.get(differ_in, {})) as rec:
            for step in range(2):
                rec.append(cells + step * late / 8, cells, step=step)
        stored = contents(rec.path)
        return tuple(stored["output_0"][stored["amsrecord/steps"][1, 1] :])

    samples = [kept(tmp_path / str(number), number) for number in range(8)]
    assert len(set(samples)) == 8
    assert kept(tmp_path / "again", 3) == samples[3]


def test_a_resumed_file_knows_that_a_thin_slab_is_no_vector(tmp_path):
    for step, shape in enumerate([(17, 36), (9, 36)]):
        with Recorder(tmp_path, "gas", restart_step=step) as rec:
            rec.append({"u": np.ones(shape)}, {"r": np.ones(shape)}, step=step)
    assert rec.rows == 26 * 36
