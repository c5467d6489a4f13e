"""A decoder of 7 billion parameters' shape, taken through each step in a fresh process."""

from __future__ import annotations

import io
import shutil
import tempfile
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

from benchmarks.decoder_model import Dimensions, write_decoder
from benchmarks.tables import heading, row
from benchmarks.workers import in_new_process, peak_megabytes, seconds

Step = Callable[[Path, Path], Callable[[], object]]
"""Given the model and an empty folder, it prepares what is to be timed."""


def convert(model: Path, _: Path) -> Callable[[], object]:
    import frontend

    return partial(frontend.convert, model)


def infer_shapes(model: Path, _: Path) -> Callable[[], object]:
    import onnx
    from onnxruntime.tools.symbolic_shape_infer import SymbolicShapeInference

    def infer() -> object:
        proto = onnx.shape_inference.infer_shapes(onnx.load(model, load_external_data=False))
        return SymbolicShapeInference.infer_shapes(proto, auto_merge=True)

    return infer


def check(model: Path, _: Path) -> Callable[[], object]:
    import frontend.cli.commands.check

    def command() -> None:
        try:
            with redirect_stdout(io.StringIO()):
                frontend.cli.main(["check", str(model)])
        except SystemExit as exit:
            if exit.code:
                raise AssertionError(f"check exits with {exit.code}") from None

    return command


def legalize(model: Path, _: Path) -> Callable[[], object]:
    import frontend
    import ir

    return partial(ir.legalize, frontend.convert(model), ir.Target(ops=ir.ops.CORE))


def save(model: Path, folder: Path) -> Callable[[], object]:
    import frontend
    import ir

    return partial(ir.save, frontend.convert(model), folder / "graph.safetensors")


def export(model: Path, folder: Path) -> Callable[[], object]:
    import frontend

    return partial(frontend.to_onnx, frontend.convert(model), folder / "model.onnx")


def measure(step: Step, model: Path) -> tuple[float, float]:
    """Seconds, and peak megabytes."""
    with tempfile.TemporaryDirectory(dir=model.parent) as folder:
        return seconds(step(model, Path(folder))), peak_megabytes()


def report() -> None:
    heading("A decoder of 7 billion parameters", "Seconds", "Ratio", "Peak memory, MB")
    with tempfile.TemporaryDirectory() as folder:
        model = write_decoder(Path(folder), Dimensions())
        peer = None
        for label, step in (
            ("onnx's shape inference, then onnxruntime's symbolic one", infer_shapes),
            ("`convert`", convert),
            ("`onnx-frontend check`", check),
            ("`legalize` to the core ops", legalize),
        ):
            time, peak = min(in_new_process(measure, step, model) for _ in range(3))
            peer = peer or time
            row(label, f"{time:.2f}", f"{time / peer:.2f}", f"{peak:.0f}")


def report_writing() -> None:
    heading("A decoder of 7 billion parameters", "Seconds")
    with tempfile.TemporaryDirectory() as folder:
        model = write_decoder(Path(folder), Dimensions())
        size = (model.parent / "weights").stat().st_size
        for label, step in (("`save`", save), ("`to_onnx`", export)):
            cell = "the disk is too small"
            if shutil.disk_usage(folder).free > 1.1 * size:
                cell = f"{in_new_process(measure, step, model)[0]:.2f}"
            row(f"{label}, which writes {size / 1e9:.1f} GB", cell)
