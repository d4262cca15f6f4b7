from pathlib import Path

import click

from counterd.cli.output import json_option, print_json
from counterd.store import calibrations
from counterd.store.calibrations import Calibration, Peaks


@click.command("calibrate")
@click.option(
    "--bin-dir",
    type=click.Path(path_type=Path),
    help="Also profile the official OpenMP programs in this folder, such as cg.A.x.",
)
@click.option("--show", is_flag=True, help="Print the saved calibration, and measure nothing.")
@json_option
def command(bin_dir: Path | None, show: bool, as_json: bool) -> None:
    """Measure this machine once, in about four minutes, for more precise verdicts.

    Run it on an idle node. It includes `doctor --verify`, and refits the classifier on this
    processor. Jobs that you record afterwards carry the result.

    \b
    Example:
      counterd calibrate
    """
    from counterd.base.errors import CounterdError
    from counterd.cli.progress import progress
    from counterd.collectors import machine

    model = str(machine.describe()["model"])
    if show:
        calibration = calibrations.load(model)
        if calibration is None:
            raise CounterdError("this machine is not calibrated; run `counterd calibrate`")
    else:
        from counterd.studies.calibration.calibrate import calibrate

        with progress("Calibrating") as update:
            calibration = calibrate(bin_dir, progress=update)
    if as_json:
        print_json({**calibration, "file": calibrations.calibration_path(model)})
    else:
        click.echo(_text(calibration, calibrations.calibration_path(model)))


def _text(calibration: Calibration, file: Path) -> str:
    from counterd.base.words import size
    from counterd.report.text import fields
    from counterd.verdict.machine import calibrated_cost_model

    def both(peaks: Peaks, unit: str) -> str:
        alone, threads = f"{peaks['one_thread']:g} {unit} on one thread", calibration["threads"]
        return f"{alone}, {peaks['all_threads']:g} on {threads}" if threads > 1 else alone

    model = calibrated_cost_model(calibration)
    variants: dict[str, list[str]] = {}
    for entry in calibration["references"]:
        variants.setdefault(entry["variant"], []).append(entry["name"].removeprefix("npb/"))
    caches = [
        f"L{cache['level']} holds about {size(cache['size'])} of an advertised "
        f"{size(cache['advertised'])}, at {cache['latency_ns']:.1f} ns a load"
        for cache in calibration["caches"]
    ]
    return fields(
        [
            ("Processor", calibration["processor"]),
            ("Caches", caches),
            ("Memory", f"{calibration['memory_latency_ns']:.0f} ns a load"),
            ("Bandwidth", both(calibration["bandwidth_gbs"], "GB/s")),
            ("Arithmetic", both(calibration["peak_gflops"], "GFLOP/s")),
            ("NPB profiles", [f"{key}: {' '.join(names)}" for key, names in variants.items()]),
            ("Classifier", f"refitted on {model.twins} kernels and their twins" if model else ""),
            ("Note", calibration["remarks"]),
            ("Saved in", str(file)),
        ]
    )
