"""The fit in plain words, for a reader who did not make it."""

from typing import Any

from sparseggm.estimators.network import Network
from sparseggm.estimators.summary import advice, chosen_rate
from sparseggm.estimators.words import count, syntax

_SCORE = "which rewards a close fit and charges for each edge"
_CRITERIA = {
    "aic": _SCORE,
    "bic": _SCORE,
    "ebic": _SCORE,
    "icomp": "which rewards a close fit and charges for the model's complexity",
    "cv": "which asks how well a network predicts rows that were held out",
    "klcv": "which estimates how well a network would predict each row if that were held out",
    "stars": "which seeks the densest network whose edges stay the same from one subsample to the next",
}


def lede(network: Network, edges: dict[str, Any]) -> str:
    """What the page shows, from the part of its content that holds the edges."""
    text = f"{count(edges['total'], 'edge')} among {count(len(network.layout.variables), 'variable')}"
    if blocks := {at for view in edges["views"] for at in view["when"]}:
        text += f", summed over {count(len(blocks), str(network.block_name))}"
    if (n := sum(network.facts.sizes)) == 1 and network.block_name == "time":
        return f"{text}, from one series of {count(len(network.layout.times), 'time')}."
    return f"{text}, from {count(n, network.unit_name)}."


def verdict(edges: dict[str, Any]) -> str:
    """How sure those edges are, in a few words."""
    if not edges["total"]:
        return "That does not show that the variables are unrelated."
    if not edges["doubts"]:
        return "The edges were not tested, and some may be chance."
    subject = f"{edges['unsure']:,}" if edges["unsure"] else "None"
    return f"{subject} of them {'is' if edges['unsure'] < 2 else 'are'} unsure ({' or '.join(edges['doubts'])})."


def explain(network: Network, parts: list[dict[str, Any]]) -> list[tuple[str, str, list[str]]]:
    """Sections, each with its anchor, its heading and its paragraphs."""
    return [
        ("meaning", "What an edge means", _meaning(network, parts)),
        ("trust", "How far to trust the edges", _trust(network, parts[0])),
        ("fitted", "What was fitted", _fitted(network, parts[0])),
        ("penalty", "How the penalty was chosen", _penalty(network)),
    ]


def _meaning(network: Network, parts: list[dict[str, Any]]) -> list[str]:
    texts = [
        "An edge joins two variables that still move together when all the others are held fixed: in the same "
        "direction if it is positive, and in opposite directions if it is negative. Two variables with no edge may "
        "still be correlated, through others. An edge does not show that one causes the other."
    ]
    if network.has_effects and network.band.order:
        texts.append(
            "An arrow is an effect: its source helps to predict its target at a later time, given the rest of the "
            "past. A loop is a variable that predicts itself. In the table, an arrow's partial correlation is that of "
            "its ends given the rest of the past. Edges within a time describe what the past leaves over."
        )
    elif network.block_name == "time" and network.band.order:
        texts.append(
            "An edge across times joins one variable at an earlier time to one at a later time, with everything else "
            "held fixed, before and after. It is a partial correlation and not an effect, so it has no arrow."
        )
    if network.solution.low_rank is not None:
        texts.append("The model has hidden variables, and those are held fixed too.")
    if any(part["name"] == "Between replicates" for part in parts):
        texts.append(
            "“Between replicates” is a separate network, of the replicates' own average levels: an edge there says "
            "that replicates which run high in one variable run high, or low, in the other."
        )
    return [*texts, "Distances in the picture are only a guide to the eye."]


def _trust(network: Network, edges: dict[str, Any]) -> list[str]:
    texts = [f"{label}: {text}." for label, text in network.describe_evidence()]
    if edges["doubts"] and edges["total"]:
        texts.append(f"Edges that are unsure ({' or '.join(edges['doubts'])}) are dotted, and listed in italics.")
    if network.tests is None and edges["total"]:
        test, keep = syntax("intervals='test'", "--intervals test"), syntax("fdr=0.05", "--fdr 0.05")
        texts.append(
            "The edges have no q-values. Even pure noise can give a network, above all with few samples or a small "
            f"penalty, and the weakest edges are the likeliest to be chance. Fit with {test} to test each edge, or "
            f"with {keep} to keep only those that pass."
        )
    texts += advice(network)
    texts.append("A missing edge may only be too weak to show in these data.")
    if any(view["when"] for view in edges["views"]):
        how = f": {syntax('sg.difference_test', 'sparseggm difference')} does that" * (network.block_name == "group")
        texts.append(f"Differences between {network.block_name}s are estimates, and were not tested{how}.")
    status = "is certified" if network.solution.converged else "is NOT certified"
    return [
        *texts,
        f"The fit {status} to be at its optimum. That check covers the arithmetic only: it says nothing about whether "
        "the model suits the data, or whether any edge is real.",
    ]


def _fitted(network: Network, edges: dict[str, Any]) -> list[str]:
    model = "Gaussian graphical model"
    if network.has_effects:
        model = "graphical vector autoregression, which predicts each time from those before it,"
    text = f"A {model} was fitted to {network.describe_data()[0][1]}. It describes straight-line relations only."
    if network.block_name == "time":
        changes = any(view["when"] for view in edges["views"])
        text += f" The network {'differs from time to time' if changes else 'is the same at all times'}."
    texts = [text, "The summary below says how the data were prepared, and what was set aside."]
    if (n_listed := len(network.edges())) != edges["total"]:
        texts.append(
            f"This page has {count(edges['total'], 'edge')}: one for each pair of variables in each network that it "
            f"draws. The summary and {syntax('edges()', 'edges.csv')} count the {n_listed:,} that the model fitted, "
            "of which one may serve several pairs or times, and several may be equal."
        )
    return texts


def _penalty(network: Network) -> list[str]:
    facts = network.facts
    if (rate := chosen_rate(network)) is not None:
        return [
            "No penalty chose the edges. Every pair was tested, and those that pass at a false discovery rate of "
            f"{rate:g} were kept: on average, about {100 * rate:g}% or fewer of such edges are false."
        ]
    texts = ["A penalty, alpha, sets weak edges to exactly zero. The larger it is, the fewer edges are left."]
    if len(network.path) > 1:
        how = f", {_CRITERIA[facts.criterion]}" if facts.criterion in _CRITERIA else ""
        texts.append(
            f"Of {len(network.path)} settings that were tried, alpha = {facts.alpha:.3g} was the best by "
            f"{facts.criterion_label}{how}."
        )
    elif facts.budget is not None:
        texts.append(f"Here alpha = {facts.alpha:.3g} follows from the budget {facts.budget:g}, which was given.")
    else:
        texts.append(f"Here alpha = {facts.alpha:.3g} was given, and not chosen from the data.")
    if facts.penalty:
        aim = f", which draws the {network.block_name}s' networks towards each other" * facts.links_blocks
        texts.append(f"There was also a {facts.penalty} penalty of strength {facts.strength:.3g}{aim}.")
    if facts.refitted:
        steadied = ", and shrunk a little for the sake of new data" * bool(facts.ridge)
        texts.append(f"The edges that were left were then estimated again without alpha{steadied}.")
    elif facts.alpha > 0:
        texts.append("The penalty also shrinks the edges that it leaves, so they tend to look weaker than they are.")
    return texts
