"""Text for a terminal."""


def printable(text: object) -> str:
    """Control characters, which a terminal would obey, are shown as escapes."""
    return "".join(each if each.isprintable() or each == "\n" else ascii(each)[1:-1] for each in str(text))


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
