import re
import shlex
import shutil
from pathlib import Path

import pytest

from tests.support import ROOT, load_module

PAGES = {page: page.read_text(encoding="utf-8") for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
MEANT_TO_RUN = re.compile(r"```\s*(?:py|sh\b|shell|bash)", re.IGNORECASE)
STATED = re.compile(r"^(\S.*)  # => (.*)$", re.MULTILINE)
FILE_NAME = re.compile(r"# ([\w-]+\.yaml)\n")
SET_UP = ("make", "pip")


def run_examples(text, run):
    """Every example runs and every stated value is checked, or else this fails."""
    checked, blocks = [], 0

    def check(value, stated):
        assert repr(value) == stated
        checked.append(stated)

    names = {"check": check}
    for language, code in BLOCK.findall(text):
        blocks += language in ("python", "sh")
        if language == "python":
            exec(STATED.sub(lambda line: f"check(({line[1]}), {line[2]!r})", code), names)
        elif language == "sh":
            lines = (shlex.split(line, comments=True) for line in code.replace("\\\n", "").splitlines())
            for program, *arguments in filter(None, lines):
                assert program in ("pix2seq-tok", *SET_UP), f"{program} is not run: use a console block"
                if program not in SET_UP:
                    run(*arguments)
        elif named := FILE_NAME.match(code):
            Path(named[1]).write_text(code, encoding="utf-8")
    assert 0 < blocks == len(MEANT_TO_RUN.findall(text)), "a block was not run"
    assert len(checked) == text.count(" # =>"), "a stated value was not checked"


@pytest.mark.parametrize("page", [page for page in PAGES if MEANT_TO_RUN.search(PAGES[page])], ids=lambda p: p.name)
def test_examples_run_and_give_the_stated_values(page, run, dataset, tmp_path, request):
    shutil.copytree(dataset.parent, tmp_path / "dataset")
    file = tmp_path / "dataset" / dataset.name
    file.write_text(file.read_text().replace("<script>alert(1)</script>", "dog"))  # some formats refuse that name
    (tmp_path / "configs").symlink_to(ROOT / "configs")
    if page.name == "text.md":
        request.getfixturevalue("gpt2_files"), request.getfixturevalue("bert_files")
    run_examples(PAGES[page], run)


@pytest.mark.parametrize(
    "text",
    [
        "No example.",
        "```python\n1 + 1  # => 3\n```",
        "```python\nif True:\n    1 + 1  # => 3\n```",
        "```python\npass\n```\n```py\n1 / 0\n```",
        "```sh\npix2seq-tok encode nowhere --out x\n```",
        "```sh\npix2seq_tok roundtrip\n```",
    ],
)
def test_a_wrong_page_fails(text, run):
    with pytest.raises(AssertionError):
        run_examples(text, run)


def test_links_lead_to_files_and_headings():
    links = [
        (page, page.parent / file if file else page, anchor)
        for page, text in PAGES.items()
        for file, anchor in re.findall(r"\]\((?!https://)([^)#]*)#?([^)]*)\)", BLOCK.sub("", text))
    ]

    def anchors(page):
        headings = re.findall(r"^#+ (.*)", BLOCK.sub("", PAGES[page.resolve()]), re.MULTILINE)
        return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]

    assert {target.resolve() for _, target, _ in links} >= PAGES.keys() - {ROOT / "README.md"}
    assert [link for link in links if not link[1].exists() or (link[2] and link[2] not in anchors(link[1]))] == []


def test_the_reference_is_that_of_the_docstrings():
    written = load_module(ROOT / "docs/make_reference.py").page()
    assert PAGES[ROOT / "docs/reference.md"] == written, "run python docs/make_reference.py"
