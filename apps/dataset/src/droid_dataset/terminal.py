"""Text from a dataset, made safe to print."""


def printable(text: object) -> str:
    """Control characters, which a terminal would obey, are shown as escapes."""
    return "".join(each if each.isprintable() or each == "\n" else ascii(each)[1:-1] for each in str(text))
