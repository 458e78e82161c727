"""Functions with one argument of each kind that the console has a field for."""

import enum

import threadmill

app = threadmill.App()


class Size(enum.Enum):
    SMALL = "small"
    LARGE = "large"


@app.task
def order(name: str, size: Size, count: int = 1, extras: list[str] | None = None,
          iced: bool = False) -> dict[str, object]:
    """Orders a drink."""
    return {"name": name, "size": size.value, "count": count, "extras": extras, "iced": iced}


@app.task
def mirror(image: bytes, size: Size) -> bytes:
    return image
