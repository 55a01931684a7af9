"""Users' text, made safe to show."""


def printable(text: str) -> str:
    """Spell out control characters, so that a value cannot move a cursor or forge a line."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
