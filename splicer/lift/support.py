from typing import Any


def unliftable(cut: Any) -> list[Any]:
    return []
