"""Numbers in sentences."""


def count(number: float, noun: str) -> str:
    plural = noun if noun.endswith("series") else noun + ("es" if noun.endswith("ch") else "s")
    return f"{number:,.0f} {noun if number == 1 else plural}"
