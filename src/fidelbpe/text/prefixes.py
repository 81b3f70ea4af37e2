"""Where two texts begin to differ."""


def shared(first: str, second: str) -> str:
    """The longest start that both have."""
    for position, (one, other) in enumerate(zip(first, second, strict=False)):
        if one != other:
            return first[:position]
    return min(first, second, key=len)
