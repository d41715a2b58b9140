"""The manual's examples run, and its links lead somewhere. To check one page: pytest tests/test_docs.py -k scores.md"""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from tests.support import ROOT, load_module

PAGES = {page: page.read_text(encoding="utf-8") for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])}
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
MEANT_TO_RUN = re.compile(r"```\s*(?:py|sh\b|shell|bash)", re.IGNORECASE)
STATED = re.compile(r"^(\S.*)  # => (.*)$", re.MULTILINE)
FILE_NAME = re.compile(r"# ([\w-]+\.yaml)\n")
LINK = re.compile(r"\]\((?!https://)([^)#]*)#?([^)]*)\)")
SET_UP = ("make", "pip")
# A page that names one of these models asks for its fixture, which skips where it cannot be downloaded.
DOWNLOADS = {"openai-community/gpt2": "gpt2_files", "google-bert/bert-base-uncased": "bert_files"}


def commands(code):
    """The words of each command in a block of shell."""
    lines = code.replace("\\\n", "").splitlines()
    return [words for words in (shlex.split(line, comments=True) for line in lines) if words]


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
            for program, *arguments in commands(code):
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
    for model, fixture in DOWNLOADS.items():
        if model in PAGES[page]:
            request.getfixturevalue(fixture)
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


def unknown_flags(text, run):
    """The flags in a page's console blocks, which do not run, that their commands do not take."""
    unknown = []
    for language, code in BLOCK.findall(text):
        if language != "console":
            continue
        for line in re.findall(r"^\$ pix2seq-tok (.*)", code.replace("\\\n", ""), re.MULTILINE):
            name, *words = shlex.split(line, comments=True)
            flags = re.findall(r"--[\w-]+", run(name, "--help").out)
            unknown += [word for word in words if word.startswith("--") and word not in flags]
    return unknown


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_that_are_only_shown_have_real_flags(page, run):
    assert unknown_flags(PAGES[page], run) == []


def test_a_wrong_flag_is_found(run):
    assert unknown_flags("```console\n$ pix2seq-tok encode data --out x \\\n  --bines 4\n```", run) == ["--bines"]


def links(page):
    """Each link of a page, as the file that it leads to and the anchor there."""
    prose = BLOCK.sub("", PAGES[page])
    return [((page.parent / file).resolve() if file else page, anchor) for file, anchor in LINK.findall(prose)]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", PAGES[page]), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    broken = [
        f"{target.name}#{anchor}"
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_readme_links_to_every_page():
    readme = ROOT / "README.md"
    assert PAGES.keys() - {target for target, _ in links(readme)} == {readme}


def test_the_reference_is_that_of_the_docstrings():
    written = load_module(ROOT / "docs/make_reference.py").page()
    assert PAGES[ROOT / "docs/reference.md"] == written, "run python docs/make_reference.py"
