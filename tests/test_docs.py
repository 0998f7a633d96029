"""The documentation's examples run, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

import forwhom as fw

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def _examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", list(filter(_examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(_examples(page)), {})


def test_links_lead_to_files():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


def test_every_public_name_is_in_the_reference():
    reference = (ROOT / "docs" / "reference.md").read_text("utf-8")
    absent = {name for name in fw.__all__ if name not in reference}
    assert absent <= {"__version__", "Analysis"}


def test_the_example_study_has_its_grid():
    assert len(fw.simulation.read_study(ROOT / "examples" / "study.toml").designs) == 6
