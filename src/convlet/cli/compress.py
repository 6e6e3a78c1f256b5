"""`convlet compress`."""

from convlet.analysis.assessment import Assessment
from convlet.cli.options import ModelPath, OptionalDataPath, Output, ReadingOptions, Threads, parse_size
from convlet.cli.outputs import check_output
from convlet.cli.reading import LabelledPart, labelled_parts, open_for
from convlet.deploy.compress.search import compressed, estimated_loss
from convlet.metrics import format_metric
from convlet.model import Model
from convlet.support.messages import say


def compress(
    model: ModelPath,
    data: OptionalDataPath = None,
    /,
    *,
    output: Output,
    size: str,
    threads: Threads = None,
    reading: ReadingOptions = ReadingOptions(),
) -> None:
    """Make a model smaller, and say what that costs.

    Parameters
    ----------
    data
        Labelled texts that the model was not trained on. They measure the loss, and calibrate the small model for
        --precision. Without them, the loss is estimated.
    output
        Where to save the small model.
    size
        The most that it may take, such as 1MB or 300kB.
    """
    check_output(output, model, data)
    max_bytes, whole = parse_size(size), Model.load(model, threads)
    labelled = (
        LabelledPart.joined(labelled_parts(whole, open_for(whole, reading, data, labelled=True))) if data else None
    )
    small = compressed(whole, max_bytes, labelled[:2] if labelled else None)
    small.save(output)
    after, before = (f"{path.expanduser().stat().st_size / 1e6:.2f} MB" for path in (output, model))
    kept = f"{len(small.vocabulary.words):,} words of {small.network.recipe.dimensions} dimensions"
    say(f"Saved {output} ({after}, from {before}), with {kept}.")
    if small.calibration.reason == "compressed" and small.task.has_labels:
        say("Without labelled DATA, the small model gives no label at a --precision. --threshold still works.")
    if labelled:
        metric = whole.task.metric_name
        was, now = (Assessment(each, labelled.texts, labelled.true, threads).metric() for each in (whole, small))
        change = f"from {format_metric(metric, was)} to {format_metric(metric, now)}"
        say(f"On {data}, the {metric} goes {change}: {100 * (was - now):.1f} points lost.")
    elif (loss := estimated_loss(whole, small)) is not None:
        say(f"Accuracy lost: about {100 * loss:.1f} points, judging by synthetic texts. Give DATA to measure it.")
    else:
        say("Give labelled DATA to measure the accuracy lost.")
