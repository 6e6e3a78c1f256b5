import inspect
import io
import json
import re
import shlex
import shutil
import sys
from contextlib import redirect_stderr, redirect_stdout

import pytest
import test_extraction
import test_records
import test_regression
from conftest import ROOT, delimited, reviews, slow, table, tickets
from servers import serving

import convlet as package
from convlet.cli import _COMMANDS, _app, main
from convlet.cli.training_options import parse_setting
from convlet.networks import NETWORKS, settings_of
from convlet.networks.recipe import adaptive_recipe
from convlet.networks.settings import SETTINGS, checked_settings

PAGES = {path.name: path for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
# These need a download, a GPU or minutes, or never end, so they are only parsed. Other tests run their like.
NOT_RUN = re.compile(r"^(serve|label|tune|sweep)|distil|own\.vectors|--teacher|--device|glove|bert-|en_core")


def text_of(page):
    return PAGES[page].read_text("utf-8")


def blocks(page, languages):
    return re.findall(rf"```(?:{languages})\n(.*?)```", text_of(page), re.DOTALL)


def steps(page):
    """Yield each shell command, and the lines of output that the page shows under it."""
    for block in blocks(page, "sh|console"):
        for step in re.split(r"^\$ " if block.startswith("$") else "\n", block, flags=re.MULTILINE):
            if step:
                line, *shown = step.splitlines()
                yield line, shown


def parse_command(line):
    """Return the arguments of a convlet command, if it is one, and the lines that `echo` or `printf` pipe to it."""
    if not (match := re.fullmatch(r"(?:(?:echo|printf '%s\\n') (.*) \| |torchrun .* -m )?convlet (.*)", line)):
        return None, ""
    return shlex.split(match[2], comments=True), "".join(f"{text}\n" for text in shlex.split(match[1] or ""))


def check_output(shown, printed):
    """The shown lines have to be printed, in their order. Numbers and their padding differ between machines."""
    shown, printed = (
        [re.sub(r" *[-+]?\d[\d.]*", "#", line) for line in lines] for lines in (shown, printed.splitlines())
    )
    remaining = iter(printed)
    assert [line for line in shown if line != "..." and line not in remaining] == [], printed


def correct_labels(path):
    """Do what the tutorial asks of its reader."""
    true = dict(zip(*tickets("train"), strict=True))
    header, *rows = table(path.read_text("utf-8"))
    path.write_text(delimited([header, *([text, true[text], confidence] for text, _, confidence in rows)]), "utf-8")


def write_files(folder, ticket_model):
    """Those that the manual speaks of."""
    (train, test), films = (list(zip(*tickets(part), strict=True)) for part in ("train", "test")), reviews(120)
    causes = [("The <e1>fire</e1> came from <e2>fuel</e2>.", "Cause-Effect(e2,e1)"), ("<e1>A</e1> <e2>b</e2>", "Other")]
    numbered = [(f'{number}\t"{text}"\n', label) for number, (text, label) in enumerate(causes * 4, 1)]
    pairs = [("first", "second", "verdict"), *zip(films[0], films[0][::-1], films[1], strict=True)]
    files = {
        "tickets.csv labelled.csv": delimited([("text", "label"), *train]),
        "checked.csv new.csv": delimited([("text", "label"), *test]),
        "inbox.csv": delimited([("text",), *((text,) for text, _ in train)]),
        "labels.txt": (ROOT / "examples/labels.txt").read_text("utf-8"),
        "reviews.csv": delimited([("text", "label"), *zip(*films, strict=True)]),
        "train.txt test.txt": "".join(f"__label__{label} {text}\n" for text, label in train),
        "desk.csv": test_records.as_csv(*test_records.tickets(28)),
        "rated.csv": delimited([("text", "stars"), *zip(*test_regression.ratings(60), strict=True)]),
        "raw.txt": "\n".join([*films[0], *tickets("train")[0]]),
        "pairs.tsv": delimited(pairs, "\t"),
        "TRAIN_FILE.TXT TEST_FILE_FULL.TXT": "".join(f"{line}{label}\nComment:\n\n" for line, label in numbered),
        "TEST_FILE.txt": "".join(line for line, _ in numbered),
        "facts.csv": "head,relation,tail\nAda,born_in,London\nKurt,born_in,Brno\n",
        "sentences.txt": "Ada was born in London.\nKurt left Brno.\nKurt never saw London.\n",
        "founders.csv": test_extraction.training_csv(),
        "names.csv": test_extraction.NAMES_CSV,
        "news.txt": "\n".join(test_extraction.TEXTS),
        "评论.csv 测试.csv 新评论.csv": blocks("zh.md", "csv")[0],
    }
    for names, contents in files.items():
        for name in names.split():
            (folder / name).write_text(contents, "utf-8")
    shutil.copytree(ROOT / "examples", folder / "examples")
    for name in "tickets.convlet", "old.convlet", "new.convlet":
        shutil.copy(ticket_model, folder / name)


WITH_EXAMPLES = [page for page in PAGES if any(steps(page)) or blocks(page, "python")]


@pytest.mark.parametrize("page", [slow(page) if page == "scaling.md" else page for page in WITH_EXAMPLES])  # Spark.
def test_the_examples_run_and_print_what_is_shown(page, tmp_path, ticket_model, request, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_files(tmp_path, ticket_model)
    if "--precision" not in "".join(blocks(page, "console")):
        monkeypatch.setattr("convlet.training.cross_validation.MAX_ROWS", 0)  # The folds take most of a small fit.
    served = None
    for line, shown in steps(page):
        words, piped = parse_command(line)
        if words:
            _app(words[0]).parse_args(words, exit_on_error=False)
            served = words[1] if words[0] == "serve" else served
        if words and not NOT_RUN.search(" ".join(words)):
            monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(piped.encode())))
            with (
                redirect_stdout(printed := io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)),
                redirect_stderr(printed),
            ):
                status = main(words)
            assert status == 0, (line, printed.buffer.getvalue())
            check_output(shown, printed.buffer.getvalue().decode())
            if words[0] == "suggest":
                correct_labels(tmp_path / words[words.index("-o") + 1])
        elif line.startswith("curl"):
            with serving(served) as server:
                check_output(shown, json.dumps(server.ask(shlex.split(line)[-1])[1], separators=",:"))
        elif line.startswith(("head", "cat")):
            check_output(shown, (tmp_path / line.split()[-1]).read_text("utf-8"))
        else:
            assert not shown, f"Nothing checks the output of {line}."
    names = {"spark": request.getfixturevalue("spark")} if "spark." in "".join(blocks(page, "python")) else {}
    for block in blocks(page, "python"):
        exec(block, names)
    if page in ("README.md", "python.md"):
        assert names["model"].predict(["My parcel is late"])[0] == "delivery"
    if result := {"tasks.md": "similarity", "relations.md": "triple", "trust.md": "reasons", "records.md": "stars"}.get(
        page
    ):
        assert len(names[result])
    if page == "contributing.md":
        monkeypatch.setitem(NETWORKS, "word-max", names["WordMax"])
        model = package.TextClassifier("word-max", random_state=0).fit(*tickets("train"))
        assert model.score(*tickets("train")) > 0.9


@pytest.mark.parametrize("shown", [["rows  3", "accuracy  9%", "rows  3"], ["rows  3 of 4"], ["accuracy  9"]])
def test_output_that_was_not_printed_is_noticed(shown):
    check_output(["...", "rows  3", "accuracy  9.5%"], printed := "Reading.\nrows 24\naccuracy 100.0%\n")
    with pytest.raises(AssertionError):
        check_output(shown, printed)


def test_the_readme_leads_to_every_page():
    assert [page for page in PAGES if page != "README.md" and f"docs/{page}" not in text_of("README.md")] == []


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text_of(page)):
        target = PAGES[page].parent / file if file else PAGES[page]
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], file


def test_every_option_is_in_the_reference(convlet, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    for command in *_COMMANDS, "vectors train", "vectors similar":
        options = set(re.findall(r"--[a-z][a-z-]+", convlet(*command.split(), "--help")[1]))
        assert options - {"--version"} <= set(re.findall(r"--[a-z-]+", text_of("command-line.md"))), command


def test_every_method_is_in_the_reference():
    for name, method in inspect.getmembers(package.RelationClassifier, inspect.isfunction):
        if method.__module__.startswith("convlet") and not name.startswith(("_", "set_")):
            [stated] = re.findall(rf"^\| .*?`{name}\((.*?)\)`.*\|.*\|", text_of("python.md"), re.MULTILINE)
            assert len(re.findall(r"[^,]+", stated)) == len(inspect.signature(method).parameters) - 1, name


SETTINGS_PAGE = (ROOT / "docs/settings.md").read_text("utf-8")


def test_every_setting_is_in_the_manual():
    pages = SETTINGS_PAGE + (ROOT / "docs/relations.md").read_text("utf-8")
    assert [name for name in SETTINGS if f"\n| `{name}` |" not in pages] == []


@pytest.mark.parametrize("model", NETWORKS)
def test_the_manual_has_each_models_defaults(model):
    rows = [line for line in SETTINGS_PAGE.splitlines() if re.match(rf"\|[^|]*`{model}`.*(=|random)", line)]
    stated = dict(map(parse_setting, re.findall(r"`(\w+=[^`]+)`", "".join(rows))))
    vectors, dimensions = re.search(r"`(default|random)`, (\d+)", "".join(rows)).groups()
    stated = checked_settings(stated | {"vectors": vectors, "dimensions": int(dimensions)})
    stated |= {"preset": "tuned"} if "preset" in settings_of(model, "text") else {}
    assert adaptive_recipe(10_000, **stated) == NETWORKS[model].defaults(10_000)
