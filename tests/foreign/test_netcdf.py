"""Files that netCDF4-python wrote, judged by what it reads."""

import tempfile
import warnings
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest
import xarray as xr
from hypothesis import event, given, settings
from hypothesis import strategies as st
from support import advises, write_arrays

import amsrecord
from amsrecord import DataError

TYPES = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8"]


def write(path, values, attrs=None, *, fill=None, written=None, lat=None, dims=("time", "lat")):
    values = np.asarray(values)
    with netCDF4.Dataset(path, "w") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name, size in zip(dims, values.shape):
            file.createDimension(name, size)
        if lat is not None:
            file.createVariable("lat", "f8", ("lat",))[:] = lat
        chunks = (1, *values.shape[1:])
        shape = dims[: values.ndim]
        variable = file.createVariable("t", values.dtype, shape, fill_value=fill, chunksizes=chunks)
        variable.set_auto_maskandscale(False)
        variable.setncatts(attrs or {})
        variable[:written] = values[:written]
    return path


def as_netcdf4_reads(path):
    with netCDF4.Dataset(path) as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return file["t"][:]


@st.composite
def variables(draw):
    dtype = np.dtype(draw(st.sampled_from(TYPES)))
    default = netCDF4.default_fillvals[dtype.str[1:]]
    numbers = [0, 1, 7, 100, *[-1, -6, -100] * (dtype.kind != "u")]
    numbers += [0.1, np.nan] if dtype.kind == "f" else []
    number = st.sampled_from(numbers)
    values = draw(st.lists(st.sampled_from([*numbers, default]), min_size=1, max_size=8))

    def own(count):
        kind = draw(st.sampled_from([dtype] * 7 + [np.dtype("f8")]))
        return np.array(draw(st.lists(number, min_size=count, max_size=count)), kind)

    real = draw(st.sampled_from([np.float32, np.float64]))
    options = {
        "scale_factor": lambda: real(draw(st.sampled_from([1, 0.01, -2]))),
        "add_offset": lambda: real(draw(st.sampled_from([0, 273.15]))),
        "missing_value": lambda: own(draw(st.integers(1, 2))),
        "valid_range": lambda: own(2),
        "valid_min": lambda: own(1),
        "valid_max": lambda: own(1),
        "_Unsigned": lambda: draw(st.sampled_from(["true", "True", "false"])),
    }
    keys = draw(st.lists(st.sampled_from(sorted(options)), unique=True, max_size=4))
    fill = draw(st.sampled_from([None, False]) | number.map(dtype.type))
    written = None if fill is False else draw(st.none() | st.integers(1, len(values)))
    return np.array(values, dtype), {key: options[key]() for key in keys}, fill, written


@pytest.mark.slow
@settings(max_examples=400)
@given(variables())
def test_decoding_gives_what_netcdf4_python_gives(variable):
    values, attrs, fill, written = variable
    with tempfile.TemporaryDirectory() as folder:
        path = write(Path(folder, "t.nc"), values, attrs, fill=fill, written=written)
        try:
            expected = as_netcdf4_reads(path)
        except TypeError:  # it cannot mask an unsigned byte with a signed default
            return
        is_unsigned = values.dtype.kind == "i" and attrs.get("_Unsigned") in ("true", "True")
        default = netCDF4.default_fillvals[values.dtype.str[1:]]
        if is_unsigned and not fill and (written or default in values):
            return  # it takes the default fill of such a variable for a value
        if values.itemsize == 1 and not fill and (written or default in values):
            return  # bytes have no default fill, but some of its releases give them one
        try:
            found = amsrecord.open(path).column("t")
        except DataError as error:
            event("refused")
            other_type = any(
                getattr(attrs[k], "dtype", values.dtype) != values.dtype for k in attrs
            )
            gap_in_integers = values.dtype.kind != "f" and (written or np.ma.is_masked(expected))
            assert other_type or gap_in_integers or values.dtype.name.endswith("int64"), error
            return
    np.testing.assert_allclose(found, np.ma.filled(expected.astype(float), np.nan), 1e-6, 1e-5)
    assert found.dtype.kind == "f" or found.tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("stored", "attrs", "expected"),
    [
        (np.int16([4, -99]), {"scale_factor": 0.5, "missing_value": np.int16(-99)}, [2, np.nan]),
        (np.int16([1, -7]), {"_Unsigned": "true"}, [1, 65529]),
        (
            np.int16([1, -7, -5]),
            {"_Unsigned": "true", "valid_range": np.int16([0, -6])},
            [1, 65529, np.nan],
        ),
        (np.int64([4, 2 - 2**63]), {"scale_factor": 0.5}, [2, np.nan]),
        (np.float32([1, 1.875 * 2**122]), {}, [1, np.nan]),
        (np.int64([1, 2**60 + 1]), {}, [1, 2**60 + 1]),
    ],
)
def test_netcdf_is_decoded_by_default(tmp_path, stored, attrs, expected):
    path = write(tmp_path / "t.nc", stored, attrs)
    np.testing.assert_array_equal(amsrecord.open(path).column("t"), expected)
    np.testing.assert_array_equal(amsrecord.open(path, decode_cf=False).column("t"), stored)
    assert amsrecord.check(path).ok


@pytest.mark.parametrize(
    ("stored", "attrs", "decoded"),
    [
        (np.int16([500, 900]), {"scale_factor": 0.5, "valid_range": [200.0, 330.0]}, [250, np.nan]),
        (np.float32([1, 1e20]), {"missing_value": 1e20}, [1, np.nan]),
    ],
)
def test_attributes_that_netcdf4_python_misreads_are_refused(tmp_path, stored, attrs, decoded):
    path = write(tmp_path / "t.nc", stored, attrs)
    with advises("Pass decode_cf=True (--decode-cf) for stored", "t.nc: 't'"):
        amsrecord.open(path, skip_unreadable=True)
    np.testing.assert_array_equal(amsrecord.open(path, decode_cf=True).column("t"), decoded)


def test_a_factor_that_is_no_number(tmp_path):
    path = write(tmp_path / "t.nc", np.int16([4]), {"scale_factor": "half"})
    with advises("and apply it yourself", "that is not the numbers that CF wants: open it with"):
        amsrecord.open(path, decode_cf=True)
    assert amsrecord.open(path, decode_cf=False).column("t").tolist() == [4]


def test_a_missing_integer_is_refused(tmp_path):
    path = write(tmp_path / "t.nc", stored := np.int64([1, 2 - 2**63]))
    with advises("integers have no NaN: read the stored numbers with decode_cf=False"):
        amsrecord.open(path).read()
    np.testing.assert_array_equal(amsrecord.open(path, decode_cf=False).column("t"), stored)


@pytest.mark.parametrize(
    ("attrs", "decoded"),
    [
        ({"scale_factor": 0.5}, [2, -3]),
        ({"_FillValue": np.int16(-6)}, [4, np.nan]),
        ({"_Unsigned": "true"}, [4, 65530]),
        ({"unitSI": 1e-6}, [4e-6, -6e-6]),
    ],
)
def test_other_files_are_decoded_only_on_request(tmp_path, attrs, decoded):
    with h5py.File(path := write_arrays(tmp_path / "t.h5", t=np.int16([4, -6])), "r+") as file:
        file["t"].attrs.update(attrs)
    with advises("or decode_cf=False (--no-decode-cf) for the stored", repr(*attrs), "not netCDF"):
        amsrecord.open(path)
    np.testing.assert_allclose(amsrecord.open(path, decode_cf=True).column("t"), decoded)
    assert amsrecord.open(path, decode_cf=False).column("t").tolist() == [4, -6]


GRID = np.arange(12.0).reshape(4, 3)
KELVIN = {"attrs": {"units": "K"}, "lat": [-10, 0, 10]}


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"attrs": {"units": "degC"}}, "its units are 'K' and 'degC'"),
        ({"lat": [10, 0, -10]}, "along 'lat' run in opposite orders"),
        ({"lat": [-10, 5, 10]}, "along 'lat' are not the same"),
        ({"lat": None, "dims": ("time", "lon")}, "its dimensions are"),
    ],
)
def test_files_that_mean_different_things_are_not_joined(tmp_path, change, problem):
    paths = [
        write(tmp_path / "a.nc", GRID, **KELVIN),
        write(tmp_path / "b.nc", -GRID, **KELVIN | change),
    ]
    with advises("Open them apart, or leave it out with", problem, "a.nc", "b.nc"):
        amsrecord.open(tmp_path, fields=["t"])
    first, second = (amsrecord.open(path, fields=["t"]) for path in paths)
    with advises(problem):
        amsrecord.concat([first, second])
    if "not the same" in problem:
        with advises("numbers by position, pass decode_cf=False"):
            amsrecord.open(paths, fields=["t"])
        joined = amsrecord.open(paths, fields=["t"], decode_cf=False).column("t")
        np.testing.assert_array_equal(joined, [*GRID, *-GRID])
    elif "dimensions" not in problem:
        first.stats().save(tmp_path / "stats.h5")
        stats = amsrecord.Stats.load(tmp_path / "stats.h5")
        with advises("compute them on data of the same kind, with data.stats()"):
            amsrecord.Loader(second, 4, normalize=stats)
        (batch,) = amsrecord.Loader(second, 4, normalize=second.stats())
        np.testing.assert_allclose(batch["t"], (GRID.mean(0) - GRID) / GRID.std(0))


def test_a_conversion_keeps_the_unit(tmp_path):
    data = amsrecord.open(write(tmp_path / "a.nc", GRID, **KELVIN), fields=["t"])
    amsrecord.convert(data, tmp_path / "a.h5", layout="caffe")
    assert data.units == amsrecord.open(tmp_path / "a.h5").units == {"t": "K"}


def test_fields_along_different_dimensions(tmp_path):
    path = write(tmp_path / "a.nc", GRID[:3], **KELVIN)
    with advises("run along different dimensions", "fields=['t'] along 'time'"):
        amsrecord.open(path, fields=["t", "lat"])
    np.testing.assert_array_equal(amsrecord.open(path).column("t"), GRID[:3])


@pytest.mark.parametrize("layout", [None, "caffe"])
@pytest.mark.parametrize(
    "coordinate",
    [("y", [-10, 0, 10]), ("y", ["H2", "O2", "N2"]), (("y", "x"), GRID.T)],
    ids=["numbers", "names", "2-D"],
)
def test_coordinates_of_any_kind_in_opposite_orders(tmp_path, coordinate, layout):
    name = "y" if coordinate[0] == "y" else "lat"
    whole = xr.Dataset({"t": (("time", "y", "x"), np.ones((2, 3, 4)))}, {name: coordinate})
    paths = [tmp_path / f"{number}.nc" for number in range(3)]
    for path, way in zip(paths, (1, 1, -1)):
        whole.isel(y=slice(None, None, way)).to_netcdf(path)
        if layout:
            amsrecord.convert(amsrecord.open(path, fields=["t"]), f"{path}.h5", layout=layout)
    sources = [f"{path}.h5" for path in paths] if layout else paths
    assert len(amsrecord.open(sources[:2], fields=["t"])) == 4
    with advises("along 'y' run in opposite orders"):
        amsrecord.open(sources[1:], fields=["t"])


def test_stored_numbers_that_are_packed_differently_are_not_joined(tmp_path):
    paths = [
        write(tmp_path / f"{n}.nc", np.int16([[4 * n, 8 * n]]), {"scale_factor": 1 / (2 * n)})
        for n in (1, 2)
    ]
    with advises("packed with scale_factor [0.5] and scale_factor [0.25]. Decode both"):
        amsrecord.open(paths, decode_cf=False)
    with advises("packed with nothing and scale_factor"):
        amsrecord.concat([amsrecord.open(paths[0], decode_cf=way) for way in (True, False)])
    assert amsrecord.open(paths).column("t").tolist() == [[2, 4]] * 2
    assert len(amsrecord.info(paths)["domains"]) == 1 and amsrecord.check(paths).ok


@pytest.mark.parametrize("by_version_1", [False, True])
@pytest.mark.parametrize(
    ("stored", "attrs", "still_right"),
    [
        (np.int16([2, 6]), {"scale_factor": 0.5}, False),
        (np.float32([2, 6]), {"add_offset": 273.0}, False),
        (np.float32([2, 6, -99]), {"missing_value": np.float32(-99)}, False),
        (np.float32([2, 6]), {"missing_value": np.float32(-99)}, True),
    ],
)
def test_statistics_of_the_stored_numbers(tmp_path, stored, attrs, still_right, by_version_1):
    path = write(tmp_path / "t.nc", stored, attrs)
    amsrecord.open(path, decode_cf=False).stats().save(saved := tmp_path / "stats.h5")
    if by_version_1:
        with h5py.File(saved, "r+") as file:
            del file["amsrecord/stats/0"].attrs["packing"]
    stats, data = amsrecord.Stats.load(saved), amsrecord.open(path)
    amsrecord.Loader(amsrecord.open(path, decode_cf=False), 2, normalize=stats)
    if not still_right:
        with advises("are not decoded alike", "compute them on data of the same kind"):
            amsrecord.Loader(data, 2, normalize=stats)
        stats = data.stats()
    assert next(iter(amsrecord.Loader(data, 2, normalize=stats)))["t"].tolist() == [-1, 1]


def test_a_large_integer_beside_a_fill_value(tmp_path):
    path = write(tmp_path / "t.nc", np.int64([2**60 + 1]), fill=-1)
    with advises("for exact integers, pass decode_cf=False"):
        amsrecord.open(path).read()
    assert amsrecord.open(path, decode_cf=False).column("t").tolist() == [2**60 + 1]


def test_variables_that_stop_at_different_times(tmp_path):
    with netCDF4.Dataset(path := tmp_path / "t.nc", "w") as file:
        file.createDimension("time", None)
        for name, count in (("a", 5), ("b", 3)):
            file.createVariable(name, "f4", ("time",))[:count] = range(count)
    with advises("rows that all of them have, pass unwritten='drop'"):
        amsrecord.open(path)
    found = amsrecord.open(path, unwritten="drop").read()
    assert found["a"].tolist() == found["b"].tolist() == [0, 1, 2]
