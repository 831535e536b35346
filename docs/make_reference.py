"""Write reference.md from the docstrings of the public API: `python docs/make_reference.py`."""

import inspect
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

from numpydoc.docscrape import NumpyDocString, Parameter
from sklearn.base import BaseEstimator

import sparseggm
from sparseggm.estimators.comparison import Comparison
from sparseggm.evidence.difference import Difference
from sparseggm.evidence.stability import Stability
from sparseggm.selection.path import Path as SolutionPath
from sparseggm.solvers.general import MaxdetSolution

PAGE = Path(__file__).with_name("reference.md")
# Users get these from functions, and never import them.
RESULTS = (Comparison, Difference, MaxdetSolution, SolutionPath, Stability)
OPENING = """\
# Reference

Every public name. `python docs/make_reference.py` writes this page from the docstrings, so edit those.

Each example assumes `np`, `pd` and `nx` (NumPy, pandas and NetworkX), and the public names of its own module.
"""


def public_api() -> dict[str, dict[str, Any]]:
    """Each public module's objects by name, the estimators first."""
    top = {name: getattr(sparseggm, name) for name in sparseggm.__all__}
    modules = sorted({name for name, each in top.items() if inspect.ismodule(each)} | {"report"})
    top |= {kind.__name__: kind for kind in RESULTS}
    names = sorted(top.keys() - modules, key=lambda name: (name != "SparseGGM", not _is_estimator(top[name]), name))
    api = {"sparseggm": {name: top[name] for name in names}}
    for module in (import_module(f"sparseggm.{name}") for name in modules):
        api[module.__name__] = {name: getattr(module, name) for name in module.__all__}
    return api


def docstring(each: Any) -> NumpyDocString:
    return NumpyDocString(inspect.getdoc(each) or "")


def methods(kind: type) -> dict[str, Any]:
    """Those that a Methods section lists, or else all our public ones but what a base with such a section has."""
    if listed := docstring(kind)["Methods"]:
        return {entry.name: getattr(kind, entry.name) for entry in listed}
    covered = {name for base in kind.__mro__ if _is_ours(base) and docstring(base)["Methods"] for name in dir(base)}
    found = inspect.getmembers(kind, lambda member: callable(member) and _is_ours(member))
    return {name: method for name, method in found if not name.startswith("_") and name not in covered}


def arguments(each: Any) -> list[inspect.Parameter]:
    """Without `self`, and the fields of a dataclass that its repr hides."""
    if inspect.isclass(each) and not inspect.isfunction(each.__init__):
        return []
    hidden = {"self", *(name for name, field in getattr(each, "__dataclass_fields__", {}).items() if not field.repr)}
    return [argument for name, argument in inspect.signature(each).parameters.items() if name not in hidden]


def _is_ours(each: Any) -> bool:
    return str(getattr(each, "__module__", "")).startswith("sparseggm.")


def _is_estimator(each: Any) -> bool:
    return inspect.isclass(each) and issubclass(each, BaseEstimator)


def _prose(lines: list[str]) -> str:
    """Markdown, with the examples fenced. They run as doctests, and a `python` fence would be run again."""
    paragraphs = "\n".join(lines).strip().split("\n\n")
    return "\n\n".join(f"```pycon\n{text}\n```" if text.startswith(">>>") else text for text in paragraphs)


def _bullet(entry: Parameter) -> str:
    head = " ".join([f"`{entry.name}`", *[f"({entry.type})"] * bool(entry.type)]) if entry.name else entry.type
    return f"- {head}: {' '.join(entry.desc)}" if entry.desc else f"- {head}"


def _describe(title: str, each: Any, shared: dict[str, str] | None = None) -> Iterator[str]:
    """The paragraphs of one docstring. An entry in `shared` is only named, with the title that first gave it."""
    doc, shared = docstring(each), {} if shared is None else shared
    if not _is_estimator(each) and (doc["Parameters"] or not inspect.isclass(each)):
        signature = inspect.Signature([one.replace(annotation=one.empty) for one in arguments(each)])
        yield f"`{title.rpartition('.')[2]}{signature}`"
    yield _prose([*doc["Summary"], "", *doc["Extended Summary"]])
    for section in ("Parameters", "Attributes", "Returns", "Raises", "Warns"):
        places: dict[str, list[Parameter]] = {}
        for entry in doc[section]:
            places.setdefault(shared.setdefault(_bullet(entry), title), []).append(entry)
        bullets = [_bullet(entry) for entry in places.pop(title, [])]
        bullets += [_as_in(place, [entry.name for entry in old]) for place, old in places.items()]
        if bullets:
            yield from (f"**{section}**", "\n".join(bullets))
    for section in ("Notes", "References", "Examples"):
        if doc[section]:
            yield from (f"**{section}**", _prose(doc[section]))


def _as_in(place: str, names: list[str]) -> str:
    return f"- As in [{place}]: {', '.join(f'`{name}`' for name in names)}."


def _describe_methods(title: str, kind: type, seen: dict[Any, str]) -> Iterator[str]:
    """Each method once, under the first class that has it. One that overrides another may share its docstring."""
    places: dict[str, list[str]] = {}
    for name, method in methods(kind).items():
        places.setdefault(seen.setdefault((name, inspect.getdoc(method)), title), []).append(name)
    own = places.pop(title, [])
    if places:
        yield from ("**Methods**", "\n".join(_as_in(place, names) for place, names in places.items()))
    for name in own:
        yield f"#### {title}.{name}"
        yield from _describe(name, getattr(kind, name))


def render() -> str:
    api, index, paragraphs = public_api(), ["| module | names |", "| --- | --- |"], []
    titles: dict[int, str] = {}
    estimators_entries: dict[str, str] = {}
    seen_methods: dict[Any, str] = {}
    for module, members in api.items():
        paragraphs += [f"## {module}", _prose(str(import_module(module).__doc__).splitlines())]
        # A base class comes before those that extend it.
        bases = {base for each in members.values() if inspect.isclass(each) for base in each.__mro__[1:]}
        for name, each in sorted(members.items(), key=lambda item: not any(item[1] is base for base in bases)):
            if id(each) in titles:
                continue
            title = titles[id(each)] = f"{module}.{name}".removeprefix("sparseggm.")
            paragraphs.append(f"### {title}")
            if not callable(each):
                paragraphs.append(f"`{each!r}`")
                continue
            paragraphs += _describe(title, each, estimators_entries if _is_estimator(each) else None)
            paragraphs += _describe_methods(title, each, seen_methods) if inspect.isclass(each) else []
        links = ", ".join(f"[`{name}`][{titles[id(each)]}]" for name, each in members.items())
        index.append(f"| `{module}` | {links} |")
    targets = [f"[{title}]: #{title.replace('.', '').lower()}" for title in titles.values()]
    return "\n\n".join([OPENING.strip(), "\n".join(index), *paragraphs, "\n".join(targets)]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8", newline="\n")
