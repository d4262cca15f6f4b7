"""Where the command starts, from bin/counterd or from `python -m counterd`."""

import atexit
import gc

from counterd import bootstrap


def main() -> None:
    gc.disable()  # what is imported lives for ever, so collecting would only delay the start
    bootstrap.take_over_from_launcher()
    bootstrap.order_import_path()
    from counterd.cli.main import main as command

    gc.freeze()
    gc.enable()
    atexit.register(gc.freeze)  # or the libraries are searched for garbage once more at exit
    command(prog_name="counterd")
