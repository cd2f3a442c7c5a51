"""Our parser of groups, judged by h5py."""

import random
import time

import h5py
import numpy as np
import pytest
from support import ROOT, record, write_like_ams

import amsrecord
from amsrecord._hdf5 import access, values
from amsrecord._hdf5.groups import read_group
from amsrecord._hdf5.lookup3 import lookup3
from amsrecord._hdf5.structures import Unsupported, read_superblock
from amsrecord._io.rawfile import RawFile

ATTRIBUTES = {
    "number": 1.5,
    "small": np.int8(-3),
    "table": np.arange(6, dtype="u2").reshape(2, 3),
    "one": np.array([7]),
    "fixed": np.bytes_("abc"),
    "padded": np.array([b"a", b"bcd"]),
    "text": "Ωmega",
    "texts": np.array(["ρ", "u", ""], h5py.string_dtype()),  # noqa: RUF001
    "lone": np.array(["x"], h5py.string_dtype()),
}
LEFT_TO_HDF5 = {
    "flag": True,
    "swapped": np.array([1, 2], ">i4"),
    "nothing": h5py.Empty("f4"),
    "pair": np.zeros((), "i4,f4"),
    "latin": np.bytes_(b"\xe9"),
}


def parsed(path):
    """The links, and the values of those attributes that the parser knows."""
    with RawFile(path) as raw:
        group, found = read_group(raw, read_superblock(raw).root), {}
        for key, attribute in group.attributes.items():
            try:
                found[key] = attribute.value(raw)
            except Unsupported:
                found[key] = None
        return group.links, found


def assert_as_h5py(path, links, attributes):
    with h5py.File(path) as file:
        assert list(links.items()) == list(access.members(file["/"]).items())
        assert attributes.keys() == set(file.attrs)
        for key, value in attributes.items():
            if value is not None:
                wanted = values.read_attribute(file["/"].id, key, key)
                assert type(value) is type(wanted)
                np.testing.assert_array_equal(value, wanted, strict=True)


def write(path, members, attributes, track_order):
    with h5py.File(path, "w", track_order=track_order) as file:
        for index in range(members):
            file[f"näme_{index}"] = [index]
        file["soft"], file["far"] = h5py.SoftLink("/näme_0"), h5py.SoftLink("/nowhere")
        file.attrs.update(attributes)
        file.attrs["gone"] = 1
        del file.attrs["gone"]
    return path


@pytest.mark.parametrize("track_order", [False, True])
@pytest.mark.parametrize("members", [1, 12, 110])
@pytest.mark.parametrize("count", [2, 14])
def test_links_and_attributes_are_those_that_h5py_finds(tmp_path, members, count, track_order):
    given = dict([*(ATTRIBUTES | LEFT_TO_HDF5).items()][:count])
    path = write(tmp_path / "a.h5", members, given, track_order)
    links, attributes = parsed(path)
    assert_as_h5py(path, links, attributes)
    assert {key for key, value in attributes.items() if value is None} == given.keys() - ATTRIBUTES


@pytest.mark.parametrize(
    "path", sorted(ROOT.glob("tests/fixtures/*/*_[0-9].h5")), ids=lambda p: p.name
)
def test_released_recordings_need_no_hdf5(path):
    links, attributes = parsed(path)
    assert_as_h5py(path, links, attributes)
    assert attributes["amsrecord_id"]


@pytest.mark.slow
def test_groups_that_are_too_large_for_the_parser_still_open(tmp_path):
    path = record(tmp_path, 3, widths=(2000, 1))
    with pytest.raises(Unsupported, match="very"):
        parsed(path)
    assert amsrecord.open(path).read()["inputs"].shape == (3, 2000)


def test_a_file_with_other_names_at_the_same_addresses_is_not_taken_for_the_one_before(tmp_path):
    for stem in ("aa", "bb"):
        with h5py.File(path := tmp_path / f"{stem}.h5", "w", track_order=True) as file:
            for index in range(12):
                file[f"{stem}{index}"] = [index]
            file.attrs["text"] = stem
        assert_as_h5py(path, *parsed(path))


@pytest.mark.slow
@pytest.mark.parametrize("count", [2, 9])
def test_a_changed_byte_is_refused_or_changes_nothing(tmp_path, count):
    numbers = {f"key{index}": index for index in range(count)}
    path = write(tmp_path / "a.h5", 12, numbers, track_order=True)
    image, wanted, refused = path.read_bytes(), parsed(path), 0
    for at in random.Random(0).sample(range(96, len(image)), 1000):
        path.write_bytes(image[:at] + bytes([image[at] ^ 1 << at % 8]) + image[at + 1 :])
        try:
            assert parsed(path) == wanted
        except Unsupported:
            refused += 1
    assert refused > 100


def test_lookup3_gives_its_authors_values():
    assert lookup3(b"") == 0xDEADBEEF
    assert lookup3(b"Four score and seven years ago") == 0x17770551


def test_a_wiped_link_is_not_taken_for_a_file_without_a_predicate(tmp_path):
    with h5py.File(path := write_like_ams(tmp_path / "gas_0.h5", 50), "r+") as file:
        file["predicate"] = np.ones(50, np.uint8)
        address = h5py.h5o.get_info(file["predicate"].id).addr
    image = path.read_bytes()
    at = image.index(address.to_bytes(8, "little"), image.index(b"SNOD")) - 8
    path.write_bytes(image[:at] + bytes(40) + image[at + 40 :])
    time.sleep(0.03)  # a file that has just changed is left to HDF5 anyway
    with pytest.raises(amsrecord.FileError, match="damaged"):
        amsrecord.open(path)


def test_a_damaged_version_is_not_taken_for_a_newer_one(tmp_path):
    image = (path := record(tmp_path, 5)).read_bytes()
    at = image.index(b"\3\0\0\0", image.index(b"amsrecord_format"))
    path.write_bytes(image[: at + 1] + b"\2" + image[at + 2 :])
    time.sleep(0.03)
    with pytest.raises(amsrecord.FileError, match="damaged"):
        amsrecord.open(path)
