"""`convlet export`."""

from convlet.cli.options import ModelPath, Output
from convlet.cli.outputs import check_output
from convlet.deploy.onnx import export as onnx_export
from convlet.model import Model
from convlet.support.messages import say


def export(model: ModelPath, /, *, output: Output) -> None:
    """Write a model as ONNX, with its labels and its tokeniser's tables.

    Parameters
    ----------
    output
        An .onnx file.
    """
    check_output(output, model)
    onnx_export.export(Model.load(model), output)
    say(f"Saved {output} ({output.stat().st_size / 1e6:.1f} MB).")
