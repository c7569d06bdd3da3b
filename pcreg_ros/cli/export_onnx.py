"""pcreg export"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pcreg_ros.io.safe_outputs import check_outputs


def export(
    out: Annotated[Path, Argument(help="The .onnx file to write.")],
    model: Annotated[str, Option(help="prnet, pcrnet, or a weights file of either.")] = "prnet",
    fp16: Annotated[bool, Option("--fp16", help="Half precision, for inputs and weights.")] = False,
) -> None:
    """Write a model's network as ONNX, and check it against torch."""
    import torch

    from pcreg_ros.learning import export as onnx_export
    from pcreg_ros.models import weights

    check_outputs([out], [weights.locate(model)])
    difference = onnx_export.export(weights.load(model).model, out, torch.float16 if fp16 else torch.float32)
    print(f"wrote {out}; onnxruntime is within {difference:.1g} of torch")
