"""`convlet label`."""

from pathlib import Path

from convlet.cli.options import DataPath, Output, ReadingOptions, Threads
from convlet.cli.outputs import check_output
from convlet.cli.serve import Token, checked_address
from convlet.data.read.listings import read_descriptions
from convlet.data.write.files import check_output_format
from convlet.deploy.serve.server import run
from convlet.distillation.self_training import checked_descriptions
from convlet.labelling.answers import AnswerFile
from convlet.labelling.inbox import Inbox
from convlet.labelling.learner import Learner
from convlet.labelling.session import Session
from convlet.support.messages import counted, say
from convlet.training import TrainingConfig


def label(
    data: DataPath,
    /,
    *,
    output: Output,
    descriptions: Path | None = None,
    port: int = 8000,
    host: str = "127.0.0.1",
    token: Token = None,
    seed: int = 0,
    threads: Threads = None,
    reading: ReadingOptions = ReadingOptions(),
) -> None:
    """Label texts on a local page, while a model learns from your answers and picks the next ones.

    Parameters
    ----------
    data
        A file of texts. It is never changed.
    output
        The table that gets each answer at once. If it exists, labelling resumes.
    descriptions
        A file that names each label, perhaps with a sentence, so that there are guesses from the start.
    port
        The port to listen on, or 0 for any that is free.
    host
        The address to listen on. Any but loopback, as a phone needs, takes a token.
    token
        A secret that the page then asks for. Other users can read a command line, so prefer the variable.
    seed
        It decides which texts are drawn at random.
    """
    check_output(output, data, descriptions)
    check_output_format(output)
    address, port, url_host = checked_address(host, port, token)
    from convlet.labelling.app import LabellingApp

    described = read_descriptions(descriptions, reading.encoding) if descriptions else {}
    checked_descriptions(described)
    inbox = Inbox(reading.open(data, False, entities=False, may_be_labelled=True, described=described))
    file = AnswerFile(output, inbox)
    # One thread leaves the other cores to the page and the browser.
    learner = Learner(inbox, described, TrainingConfig.checked("auto", "text", {}, seed=seed, n_jobs=threads or 1))
    app = LabellingApp(Session(inbox, file, described, learner, seed), url_host, token)
    texts = f"{counted(len(inbox.ids), 'different text')}, {len(file.labelled()):,} labelled"
    run(app, address, port, lambda: say(f"Labelling {texts}, at http://{url_host}:{port}/"))
    say(f"Stopped. {output} has {counted(len(file.labelled()), 'labelled row')}, and trains as it is.")
