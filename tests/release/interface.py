"""Describes a name as plain data, in the form that `f668015.json` holds."""

import dataclasses
import inspect


def parameters(function):
    """Each parameter as its name, its kind, and the repr of its default or None."""
    return [
        [p.name, p.kind.name, None if p.default is p.empty else repr(p.default).split(" at 0x")[0]]
        for p in inspect.signature(function).parameters.values()
    ]


def members(cls):
    """What the project's own classes give `cls`: parameters for a method, and None otherwise."""
    own = [c for c in cls.__mro__ if c.__module__.startswith(("helpers", "autograd_clinic"))]
    names = {name for c in own for name in vars(c) if not name.startswith("_")}
    found = (
        dict.fromkeys(f.name for f in dataclasses.fields(cls))
        if dataclasses.is_dataclass(cls)
        else {}
    )
    for name in sorted(names):
        member = getattr(cls, name)
        found[name] = parameters(member) if inspect.isfunction(member) else None
    return found


def describe(thing):
    if not inspect.isclass(thing):
        return {"parameters": parameters(thing), "members": {}}
    return {"parameters": parameters(thing.__init__), "members": members(thing)}
