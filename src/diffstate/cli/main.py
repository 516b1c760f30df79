"""The entry point: subcommands, errors and exit codes."""

import gc
import signal
import sys
import warnings
from contextlib import suppress
from typing import Annotated

import typer

from diffstate import __version__
from diffstate.cli import compare, demo, simulate, summaries
from diffstate.cli.progress_bar import showing_progress
from diffstate.errors import DesignWarning, InputError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    demo.demo,
    compare.compare,
    compare.report,
    summaries.aggregate,
    summaries.abundance,
    summaries.partition,
    simulate.simulate,
    simulate.benchmark,
    simulate.power,
):
    app.command()(command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"diffstate {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Find the genes that change within each cell type, with samples as the replicates."""


def main(arguments: list[str] | None = None) -> int:
    """Run a command and return its exit code: 2 for a user's mistake, 130 if interrupted."""
    try:
        with warnings.catch_warnings(), showing_progress():
            warnings.simplefilter("ignore", DesignWarning)  # the summary says the same
            app(arguments, prog_name="diffstate")
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    except MemoryError:
        print("Error: out of memory. Select fewer cells with --where, or use fewer --n-jobs.", file=sys.stderr)
        return 1
    except SystemExit as stop:
        return int(stop.code or 0)
    return 0


def run() -> None:
    # A scheduler's SIGTERM must clean up scratch files as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    _allow_many_open_files()
    # Imports make a million objects that live to the end; collecting among them is a tenth of a short run.
    gc.set_threshold(200_000)
    code = main()
    gc.freeze()
    sys.exit(code)


def _allow_many_open_files() -> None:
    """A study may be a file for each of a thousand samples, where the usual soft limit is 256 or 1,024."""
    with suppress(ImportError, ValueError, OSError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 10_240)), hard))
