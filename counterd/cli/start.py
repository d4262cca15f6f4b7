"""Where the command starts, from bin/counterd or from `python -m counterd`."""

from counterd import bootstrap


def main() -> None:
    bootstrap.take_over_from_launcher()
    bootstrap.order_import_path()
    from counterd.cli.main import main as command

    command(prog_name="counterd")
