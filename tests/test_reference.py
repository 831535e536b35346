"""The reference is current and whole, and the docstrings behind it agree with the code."""

import ast
import inspect
import pkgutil
import re
import runpy
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import pytest

import sparseggm as sg

reference = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[1] / "docs" / "make_reference.py")))
OBJECTS = {
    each: name for members in reference.public_api().values() for name, each in members.items() if callable(each)
}
METHODS = {
    method: method.__qualname__
    for kind in filter(inspect.isclass, OBJECTS)
    for method in reference.methods(kind).values()
}


def cases(named):
    return [pytest.param(each, id=name) for each, name in named.items()]


def entries(section):
    return {name: entry for entry in section for name in entry.name.split(", ")}


def test_the_page_is_current():
    assert reference.PAGE.read_text(encoding="utf-8") == reference.render(), "Run python docs/make_reference.py."


def test_no_public_name_is_left_out():
    page = reference.PAGE.read_text(encoding="utf-8")
    rows = dict(re.findall(r"^\| `(sparseggm\S*)` \| (.*) \|$", page, re.MULTILINE))
    packages = [import_module(f"sparseggm.{each.name}") for each in pkgutil.iter_modules(sg.__path__) if each.ispkg]
    # Of the packages that export names, these two export them only to the layers above.
    exporting = [each for each in packages if hasattr(each, "__all__") and each not in (sg.solvers, sg.studies)]
    for module in [sg, *exporting]:
        titles = dict(re.findall(r"\[`(\w+)`\]\[(\S+?)\]", rows[module.__name__]))
        for name in module.__all__:
            is_module = inspect.ismodule(getattr(module, name))
            assert (f"\n## sparseggm.{name}\n" if is_module else f"\n### {titles[name]}\n") in page
    defined = [each for name, each in vars(sg.metrics).items() if inspect.isfunction(each) and name[0] != "_"]
    assert {each for each in defined if each.__module__ == "sparseggm.metrics"} <= OBJECTS.keys()


@pytest.mark.parametrize("each", cases(OBJECTS | METHODS))
def test_every_parameter_has_its_type_its_true_default_and_a_description(each):
    doc, arguments = reference.docstring(each), reference.arguments(each)
    assert any(doc["Summary"])
    documented = entries(doc["Parameters"])
    if inspect.isclass(each) and not documented:  # A result, whose fields are its attributes.
        documented = entries(entry for base in each.__mro__ for entry in reference.docstring(base)["Attributes"])
        assert {argument.name for argument in arguments} <= documented.keys()
        return
    assert documented.keys() == {argument.name for argument in arguments}
    for argument in arguments:
        kind, _, default = documented[argument.name].type.partition(", default=")
        default = "None" if kind == "None" else default  # scikit-learn's `y`
        assert kind, argument.name
        assert documented[argument.name].desc, argument.name
        assert (ast.literal_eval(default) if default else argument.empty) == argument.default, argument.name
    if arguments and not inspect.isclass(each):
        assert bool(doc["Returns"]) == (inspect.signature(each).return_annotation is not None)


@pytest.mark.parametrize("each", cases(OBJECTS))
def test_every_class_and_function_has_an_example_of_its_own(each):
    assert ">>>" in (each.__doc__ or "")
