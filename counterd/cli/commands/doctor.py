import click

from counterd.cli.output import json_option, print_json, warn


@click.command("doctor")
@click.option(
    "--verify",
    "verifies",
    is_flag=True,
    help="Also count kernels whose counts are known, and save the result.",
)
@json_option
def command(verifies: bool, as_json: bool) -> None:
    """Say what can be measured here, and how to get the rest.

    --verify takes up to 30 s, best on an idle node. A signal that fails feeds no label in the jobs
    that are recorded afterwards.

    \b
    Example:
      counterd doctor
      counterd doctor --verify
    """
    from counterd.collectors.machine import describe
    from counterd.doctor import Check, checks
    from counterd.report.text import fields
    from counterd.service.checks import site_checks

    verification, text = _verify() if verifies else ({}, "")
    machine, found = describe(), [*checks(), *(Check(*check) for check in site_checks())]
    if as_json:
        print_json({"machine": machine, "checks": found, **verification})
        return
    kind = ", a virtual machine" if machine["virtual"] else ""
    click.echo(f"{machine['processor']}, {machine['cpus']} CPUs, Linux {machine['kernel']}{kind}\n")
    rows = []
    for check in found:
        fix = [f"fix: {check.fix}"] if check.fix else []
        rows.append((check.name, [f"{check.state}: {check.detail}", *fix]))
    click.echo(fields(rows) + text)


def _verify() -> tuple[dict[str, object], str]:
    """The result as JSON's keys, and as text."""
    from counterd.base.errors import CounterdError
    from counterd.report.text import fields
    from counterd.verification.verify import save, verify
    from counterd.verification.view import comparison_table, summary_lines

    result, path = verify(), ""
    try:
        path = str(save(result))
    except CounterdError as error:
        warn(str(error))
    summary = fields([("Verified", summary_lines(result)), ("Saved in", path)])
    text = "\n\n".join(["", *filter(None, (comparison_table(result), summary))])
    return {"verification": {**result._asdict(), "file": path or None}}, text
