"""Reads the history that `import` or `backtest` was given."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from faultledger.cli.input_options import ReaderFlags, print_rejection
from faultledger.cli.long_work import progress_bar, spare_the_collector
from faultledger.offline.history_file import HistoryFile


@contextmanager
def read_history(file: str, flags: ReaderFlags) -> Iterator[HistoryFile]:
    spare_the_collector()
    with ExitStack() as stack:
        with progress_bar("Reading") as progress:
            history = stack.enter_context(HistoryFile(file, flags.format, flags.options(), print_rejection, progress))
        yield history
