"""Programs keep working: public.txt may gain lines and options, but never lose any."""

import dataclasses
import inspect
import pkgutil
import re
from pathlib import Path

from support import ROOT

import amsrecord
import amsrecord.plot
import amsrecord.torch
from amsrecord._cli import main
from amsrecord._dataset.dataset import Location
from amsrecord._deploy.calibration import Calibration
from amsrecord._stats.fieldstats import FieldStats

MODULES = (amsrecord, amsrecord.torch, amsrecord.plot)
RESULTS = {"data.locate(i)": Location, "stats[field]": FieldStats, "calibrate(...)": Calibration}
MADE_BY_US = (amsrecord.Dataset, amsrecord.Stats)  # their constructors are not public
TORCH_HOOKS = ("train", "get_extra_state", "set_extra_state")  # which torch documents


def signature(function):
    found = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in found.parameters.values() if p.name != "self"]
    return str(found.replace(parameters=bare, return_annotation=found.empty))


def describe(name, item):
    if not inspect.isclass(item):
        yield name + signature(item)
    elif issubclass(item, BaseException):
        yield f"{name}({', '.join(base.__name__ for base in item.__bases__)})"
    else:
        if dataclasses.is_dataclass(item):
            yield from (f"{name}.{field.name}" for field in dataclasses.fields(item))
        elif item not in MADE_BY_US:
            yield name + signature(item.__init__)
        for key, member in vars(item).items():
            if key in TORCH_HOOKS:
                continue
            if not key.startswith("_") and isinstance(member, property):
                yield f"{name}.{key}"
            elif not key.startswith("_") and callable(getattr(item, key)):
                yield f"{name}.{key}{signature(getattr(item, key))}"


def surface():
    for module in MODULES:
        for name in module.__all__:
            yield from describe(f"{module.__name__}.{name}", getattr(module, name))
    for name, result in RESULTS.items():
        yield from describe(name, result)
    for name, command in main.commands.items():
        yield " ".join(
            ["amsrecord", name, *(opt for param in command.params for opt in param.opts)]
        )


def test_the_public_surface():
    assert list(surface()) == Path(__file__).with_name("public.txt").read_text().splitlines()


def test_the_reference_has_every_name_and_each_has_a_docstring():
    listed = re.findall(r"^::: (amsrecord\..*)", (ROOT / "docs/reference.md").read_text(), re.M)
    public = [f"{own.__name__}.{name}" for own in MODULES for name in own.__all__]
    public += [f"{own.__module__}.{own.__name__}" for own in RESULTS.values()]
    assert sorted(listed) == sorted(public)
    for item in map(pkgutil.resolve_name, public):
        assert item.__doc__
        for key in vars(item) if inspect.isclass(item) else ():
            member = getattr(item, key, None)
            if not key.startswith("_") and (callable(member) or isinstance(member, property)):
                assert member.__doc__ or key in TORCH_HOOKS, f"{item.__name__}.{key}"
        for field in dataclasses.fields(item) if dataclasses.is_dataclass(item) else ():
            assert f"    {field.name}: " in item.__doc__
