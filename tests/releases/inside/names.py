"""What Python programs can import."""

import dataclasses
import inspect
import sys
from importlib import import_module
from pathlib import Path


def describe_exports(module_name):
    """Each name in `__all__`, and each public member of a class as "Class.member"."""
    module, described = import_module(module_name), {}
    for name in module.__all__:
        value = getattr(module, name)
        if not inspect.isclass(value):
            described[name] = _describe(value)
            continue
        described[name] = {
            "kind": "exception" if issubclass(value, Exception) else "class",
            "parameters": _parameters(value) if _fields(value) else None,
        }
        for member in _members(value):
            described[f"{name}.{member}"] = _describe(getattr(value, member, None))
    return described


def _fields(kind):
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind)]
    return getattr(kind, "__struct_fields__", None) or getattr(kind, "_fields", ())


def _members(kind):
    ours = [base for base in kind.__mro__ if base.__module__.startswith("edgewit.")]
    names = {name for base in ours for name in vars(base)} | set(_fields(kind))
    return sorted(name for name in names if not name.startswith("_") or name in ("__enter__", "__exit__"))


def _describe(value):
    if inspect.isfunction(value) or inspect.ismethod(value):
        return {"kind": "function", "parameters": _parameters(value)}
    return {"kind": "attribute"}


def _parameters(function):
    return [
        {
            "name": parameter.name,
            "by_place": parameter.kind <= parameter.POSITIONAL_OR_KEYWORD,
            "by_name": parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY),
            "required": parameter.default is parameter.empty
            and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD),
            "annotation": str(parameter.annotation),
        }
        for parameter in inspect.signature(function).parameters.values()
    ]


def failed_imports(statements):
    failures = []
    for statement in statements:
        try:
            exec(statement, {})
        except ImportError as error:
            failures.append(f"{statement}: {error}")
    return failures


def loaded_files():
    """The file of each of Edgewit's modules that has been imported."""
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("edgewit.")]
    return [str(Path(module.__file__).resolve()) for module in modules if getattr(module, "__file__", None)]
