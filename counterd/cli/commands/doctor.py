import click

from counterd.cli.output import json_option, print_json


@click.command("doctor")
@json_option
def command(as_json: bool) -> None:
    """Say what can be measured here, and how to get the rest.

    \b
    Example:
      counterd doctor
    """
    from counterd.collectors.machine import describe
    from counterd.doctor import checks
    from counterd.report.text import fields

    machine, found = describe(), checks()
    if as_json:
        print_json({"machine": machine, "checks": found})
        return
    kind = ", a virtual machine" if machine["virtual"] else ""
    click.echo(f"{machine['processor']}, {machine['cpus']} CPUs, Linux {machine['kernel']}{kind}\n")
    rows = []
    for check in found:
        fix = [f"fix: {check.fix}"] if check.fix else []
        rows.append((check.name, [f"{check.state}: {check.detail}", *fix]))
    click.echo(fields(rows))
