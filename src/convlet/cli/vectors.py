"""`convlet vectors train`, `convlet vectors distil` and `convlet vectors similar`."""

import json
from itertools import zip_longest
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, Parameter, validators

from convlet.cli.options import AsJson, Count, DataPath, Output, ReadingOptions, Threads
from convlet.cli.outputs import check_output
from convlet.data.table import ModelSchema
from convlet.model import Model, file
from convlet.networks.settings import checked_settings
from convlet.support.extras import import_extra
from convlet.support.messages import counted, printable, say
from convlet.support.progress import progress_bar
from convlet.support.threads import thread_count
from convlet.text.languages import NAMES
from convlet.text.word_counts import MIN_SOURCES
from convlet.vectors.distilled import OWN_TEXTS
from convlet.vectors.files import write_vectors
from convlet.vectors.neighbours import neighbours_in_model, neighbours_in_source
from convlet.vectors.selection import select

vectors = App(name="vectors", help="Learn or distil word vectors, or look at a word's neighbours.", help_epilogue="")


def _texts_in(data: Path, reading: ReadingOptions) -> list[str]:
    schema = ModelSchema(kind="pair" if len(reading.text) == 2 else "text")
    rows = reading.open(data, labelled=False, schema=schema).rows()
    return [text for _, _, row in rows for text in ([row] if isinstance(row, str) else row)]


@vectors.command
def train(
    data: DataPath,
    /,
    *,
    output: Output,
    method: Literal["ppmi", "word2vec"] = "ppmi",
    dimensions: int = 100,
    window: Annotated[int, Parameter(validator=validators.Number(gte=1, lte=100))] = 5,
    min_count: Count = 2,
    epochs: Count = 10,
    tokens: Literal["words", "characters", "spaces"] = "words",
    seed: Annotated[int, Parameter(validator=validators.Number(gte=0, lt=2**32))] = 0,
    threads: Threads = None,
    reading: ReadingOptions = ReadingOptions(),
) -> None:
    """Learn word vectors from your own texts, for `convlet train --vectors`.

    Parameters
    ----------
    data
        One text per line, or a table with a column of texts. No labels are needed.
    output
        Where to write them, in word2vec's text format.
    method
        Co-occurrence counts weighted by positive PMI and reduced by SVD, or skip-gram with negative sampling.
    dimensions
        The size of each vector.
    window
        How many tokens on each side are a word's context.
    min_count
        Rarer words get no vector.
    epochs
        The passes of word2vec.
    tokens
        How to split the texts. Train the classifier with the same setting.
    seed
        The same seed gives the same vectors, though word2vec also needs --threads 1 for that.
    """
    from convlet.vectors.learning import VectorLearner  # Brings in SciPy and scikit-learn.

    checked_settings({"dimensions": dimensions})
    check_output(output, data)
    texts = _texts_in(data, reading)
    learner = VectorLearner(texts, tokens, min_count, dimensions, window, seed)
    say(f"Learning vectors of {counted(len(learner.words), 'word')} from {counted(len(texts), 'text')}.")
    learnt = learner.by_ppmi() if method == "ppmi" else learner.by_word2vec(epochs, thread_count(threads))
    write_vectors(output, learner.words, learnt)
    say(f"Saved {output}.")


@vectors.command
def distil(
    name: str,
    /,
    *more_names: str,
    output: Output,
    languages: Annotated[tuple[str, ...], Parameter(show_default=False)] = (),
    texts: Path | None = None,
    words: Count = 36_000,
    min_count: Count = MIN_SOURCES,
    dimensions: Count | None = None,
    size: Annotated[Count | None, Parameter(name="--bytes")] = None,
    threads: Threads = None,
    reading: ReadingOptions = ReadingOptions(),
) -> None:
    """Make word vectors from a sentence-transformers model, for `convlet train --vectors`.

    Parameters
    ----------
    name
        The model, by its name on Hugging Face or its folder.
    more_names
        More models, whose vectors are joined to the first one's.
    output
        Where to write them.
    languages
        The languages whose common words get a vector, such as de,ja. Default: all 43, or with --texts none.
    texts
        A file of your own texts, whose words get a vector.
    words
        The most words of each language, and of the texts.
    min_count
        A word that fewer of the texts have gets no vector, unless it is a common word of their language.
    dimensions
        The size of each vector. Default: 128.
    size
        The bytes that each vector is quantised to. Default: one for four dimensions.
    """
    import_extra("sentence_transformers", "teacher", "Distilling vectors")
    from convlet.distillation.word_vectors.distil import checked_sizes, distil_vectors, load_teachers
    from convlet.distillation.word_vectors.word_lists import words_of_language, words_of_texts

    codes = checked_settings({"languages": languages})["languages"] or (() if texts else tuple(NAMES))
    check_output(output, texts, *map(Path, (name, *more_names)))
    lists, found = {}, []
    if texts:
        own = _texts_in(texts, reading)
        default = select(None, own, len(own))
        lists[OWN_TEXTS], found = words_of_texts(own, words, min_count, default), default.found
    teachers = load_teachers([name, *more_names], thread_count(threads))
    sizes = checked_sizes(teachers, dimensions, size)
    lists |= {code: words_of_language(code, words, teachers[0].tokens if code == "th" else ()) for code in codes}
    say(f"Embedding {counted(sum(map(len, lists.values())), 'word')}. If stopped, the same command resumes.")
    with progress_bar("Distilling") as progress:
        count = distil_vectors(teachers, lists, "zh" in [*codes, *found], sizes, output, progress)
    say(f"Saved {output}: {counted(count, 'word')} in {sizes[0]} dimensions, {output.stat().st_size / 1e6:.1f} MB.")


@vectors.command
def similar(
    source: str,
    word: Annotated[str, Parameter(allow_leading_hyphen=True)],
    /,
    *,
    top: Count = 10,
    as_json: AsJson = False,
) -> None:
    """Show a word's nearest neighbours by cosine. In a model, show them before and after fine-tuning.

    Parameters
    ----------
    source
        A model file, or any one source that `--vectors` takes.
    word
        The word to look up.
    top
        How many neighbours to show.
    """
    if file.is_model(Path(source).expanduser()):
        columns = neighbours_in_model(Model.load(source), word, top)
    else:
        columns = {"neighbours": neighbours_in_source(source, word, top)}
    if as_json:
        print(json.dumps({title: dict(neighbours) for title, neighbours in columns.items()}, ensure_ascii=False))
        return
    cells = [
        [title, *(f"{cosine:6.3f}  {printable(name)}" for name, cosine in neighbours)]
        for title, neighbours in columns.items()
    ]
    for row in zip_longest(*cells, fillvalue=""):
        print("".join(f"{cell:<31} " for cell in row).rstrip())
