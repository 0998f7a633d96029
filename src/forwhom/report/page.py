"""A self-contained HTML page of sections, and the figures and tables beside it."""

import base64
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import jinja2
import pandas as pd

from forwhom.report import formats

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class Exhibit:
    """A figure, a table or both. `name` names their files; `shown` is `data` as it is read."""

    name: str
    caption: str
    svg: str | None = None
    data: pd.DataFrame | None = None
    shown: pd.DataFrame | None = None
    text_columns: int = 1
    folded: bool = False


@dataclass(frozen=True)
class Section:
    title: str
    paragraphs: Sequence[str] = ()
    exhibits: Sequence[Exhibit] = ()


@dataclass(frozen=True)
class Summary:
    """What a part of the page opens with."""

    headline: str
    sentences: Sequence[str]
    numbers: Sequence[tuple[str, str, str]] = ()  # label, value and a note


@dataclass(frozen=True)
class Part:
    heading: str | None
    sections: Sequence[Section]
    prefix: str = ""  # of its files' names


@dataclass(frozen=True)
class Page:
    title: str
    subtitle: str
    summaries: Sequence[Summary]
    parts: Sequence[Part]
    warnings: Sequence[str] = ()
    banner: str | None = None

    def files(self) -> dict[str, str]:
        files = {"report.html": _environment().get_template("page.html").render(page=self)}
        for part in self.parts:
            for exhibit in (exhibit for section in part.sections for exhibit in section.exhibits):
                if exhibit.svg is not None:
                    files[f"figures/{part.prefix}{exhibit.name}.svg"] = exhibit.svg
                if exhibit.data is not None:
                    files[f"tables/{part.prefix}{exhibit.name}.csv"] = formats.to_csv(exhibit.data)
        return files


def drawn(plot: Callable[["Axes"], object], height: float = 3.4) -> str:
    return formats.to_svg(lambda canvas: plot(canvas.subplots()), height)


def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("forwhom.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda text: base64.b64encode(text.encode()).decode()
    return environment
