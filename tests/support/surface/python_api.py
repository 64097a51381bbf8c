"""The names that users import, and all that can be reached from them by attribute.

A class that is not exported goes by the way to it, as in `Run.manifest.state`, so it may be moved
or renamed, and only its data counts, not its methods. `[]` stands for an item, and `()` for what a
call returns.
"""

import dataclasses
import enum
import functools
import inspect
import types
import typing
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from importlib import import_module
from pathlib import PurePath
from typing import get_type_hints

# What the manual and the examples import, besides `wattsweep`.
IMPORTED = {
    "wattsweep_core.work": ("Level", "Pipe", "Work"),
    "wattsweep_workloads.parameters": ("Choice", "Count"),
    "wattsweep_workloads.step": ("step",),
    "wattsweep_workloads.workload": ("Built", "Collection", "Suite", "Workload"),
}
# Users make these, or match them by position. Results are only read, and may gain any field.
CONSTRUCTED = {"Assumptions", "GpuInfo", "Point", "Setting"}
CONSTRUCTED |= {"GpuReleased", "Headway", "LiveReading", "Note", "Printed"}
CONSTRUCTED |= {"RunStarted", "TrialFinished", "TrialStarted"}


def describe(folder, released=None):
    """A class that has been exported since `released` is still described where it was then."""
    import wattsweep

    exported = {name: getattr(wattsweep, name) for name in wattsweep.__all__}
    for module, names in IMPORTED.items():
        exported |= {f"{module}.{name}": getattr(import_module(module), name) for name in names}
    walk = _Walk(exported, set(released or exported))
    for name, value in exported.items():
        walk.add_exported(name, value)
    # A plug-in is handed these two.
    workload = exported["wattsweep_workloads.workload.Workload"]
    walk.add_type("Workload.hardware", get_type_hints(workload.__init__)["hardware"])
    walk.add_class("Workload.device", get_type_hints(workload.build)["device"], methods=True)
    walk.things["__version__"] = {"type": type(wattsweep.__version__).__name__}
    return walk.things


def default_text(value):
    """None, False and an empty list all say "not given"."""
    if isinstance(value, enum.Enum):
        value = value.value
    if value is None or value is False or value in ((), []):
        return "unset"
    if isinstance(value, int | float) and value is not True:
        return f"{value:g}"
    return str(value) if isinstance(value, str | bool | tuple | PurePath) else "an object"


class _Walk:
    def __init__(self, exported, released):
        self.things = {}
        self._released = released
        self._classes = {name: own for name, own in exported.items() if inspect.isclass(own)}

    def add_exported(self, name, value):
        self.things[name] = {}
        if inspect.isclass(value):
            self.add_class(name, value, methods=True)
            bases = {**self._classes, "Exception": Exception, "str": str}
            for base_name, base in bases.items():
                if base is not value and issubclass(value, base):
                    self.things[name][f"is {base_name}"] = True
            if issubclass(value, enum.Enum):
                return
            if name in CONSTRUCTED or "." in name or issubclass(value, Exception):
                self._add_parameters(name, value)
            if inspect.isabstract(value):
                self.things[f"{name} subclass"] = {"requires": sorted(value.__abstractmethods__)}
        elif typing.get_args(value):
            self.add_type(name, value)
        else:
            self._add_function(name, value, ())

    def add_type(self, path, hint, outer=()):
        """`outer` has the classes on the way here, which ends a cycle."""
        about = self.things.setdefault(path, {})
        origin, arguments = typing.get_origin(hint), typing.get_args(hint)
        kind = origin or hint
        if origin in (typing.Union, types.UnionType):
            for member in arguments:
                self.add_type(path, member, outer)
        elif origin is typing.Literal:
            self.add_type(path, type(arguments[0]), outer)
        elif origin in (typing.ClassVar, typing.Annotated, AbstractContextManager):
            self.add_type(path, arguments[0], outer)
        elif not inspect.isclass(kind) or kind in (types.NoneType, typing.Any, object, Callable):
            return
        elif _is_ours(kind):
            names = [name for name, own in self._classes.items() if issubclass(kind, own)]
            about |= {f"is {name}": True for name in names}
            if not self._released.intersection(names) and kind not in outer:
                self.add_class(path, kind, outer)
        elif issubclass(kind, Iterable) and arguments and kind.__module__ != "numpy":
            is_mapping = issubclass(kind, Mapping)
            about["is mapping" if is_mapping else "is collection"] = True
            for item in arguments[1:] if is_mapping else arguments:
                self.add_type(f"{path}[]", item, outer)
        else:
            about[f"is {kind.__name__}"] = True

    def add_class(self, path, kind, outer=(), *, methods=False):
        outer = (*outer, kind)
        if issubclass(kind, enum.Enum):
            for name, member in kind.__members__.items():
                self.things[f"{path}.{name}"] = {"value": member.value}
        for name, hint in get_type_hints(kind).items():
            if not name.startswith("_"):
                self.add_type(f"{path}.{name}", hint, outer)
        for base in filter(_is_ours, kind.__mro__):
            for name in vars(base):
                is_method = inspect.isroutine(getattr(kind, name, None))
                is_method &= not isinstance(vars(base)[name], functools.cached_property)
                if not name.startswith("_") and (methods or not is_method):
                    self._add_member(f"{path}.{name}", kind, name, outer)

    def _add_member(self, path, kind, name, outer):
        member = inspect.getattr_static(kind, name)
        about = self.things.setdefault(path, {})
        if isinstance(member, property | functools.cached_property):
            getter = member.fget if isinstance(member, property) else member.func
            self.add_type(path, get_type_hints(getter).get("return"), outer)
        elif isinstance(member, classmethod | staticmethod):
            self._add_function(path, getattr(kind, name), outer)
        elif inspect.isfunction(member):
            self._add_function(path, types.MethodType(member, kind), outer)
        elif isinstance(member, int | str) and not dataclasses.is_dataclass(kind):
            about["value"] = member

    def _add_function(self, path, function, outer):
        self._add_parameters(path, function)
        self.add_type(f"{path}()", get_type_hints(function).get("return"), outer)

    def _add_parameters(self, path, function):
        required = []
        for position, parameter in enumerate(inspect.signature(function).parameters.values()):
            name, kind = parameter.name, parameter.kind
            if kind is parameter.VAR_KEYWORD:
                for options in typing.get_args(
                    get_type_hints(function).get(name)
                ):  # Unpack[TypedDict]
                    for key in getattr(options, "__annotations__", ()):
                        self.things[f"{path}({key})"] = {"keyword": True}
                continue
            if kind is parameter.VAR_POSITIONAL:
                self.things[f"{path}(*)"] = {"position": position}
                continue
            about = self.things.setdefault(f"{path}({name})", {})
            if kind is not parameter.POSITIONAL_ONLY:
                about["keyword"] = True
            if kind is not parameter.KEYWORD_ONLY:
                about["position"] = position
            if parameter.default is parameter.empty:
                required.append(name)
            else:
                about["default"] = default_text(parameter.default)
        self.things[f"{path}(...)"] = {"requires": required}


def _is_ours(kind):
    return kind.__module__.startswith("wattsweep")
