"""Lines and records as Hadoop reads and sorts them.

Data is held as Latin-1 text, one character to a byte: any bytes pass through unchanged, and sort as bytes do.
"""

import bz2
import gzip
import heapq
import itertools
import pickle
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from operator import itemgetter
from pathlib import Path
from typing import IO, Any, TypeAlias

from emr_reconciler.errors import UserError

KeyValue: TypeAlias = tuple[str, str]

BYTES = "latin-1"
STDIN = Path("-")
SORT_MEMORY = 64 << 20

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open}
_RECORD_OVERHEAD = 170  # a tuple, two strings and a slot in a list
_BATCHES_IN_A_RUN = 256
_BYTE_ORDER_MARK = "\xef\xbb\xbf"
_OTHER_CODECS = (".deflate", ".lz4", ".lzo", ".snappy", ".zst")


def as_data(text: str) -> str:
    return text.encode().decode(BYTES)


def as_text(data: str) -> str:
    return data.encode(BYTES).decode(errors="replace")


def input_files(paths: Sequence[Path]) -> list[Path]:
    """A folder stands for its files, less those that Hadoop takes for hidden, such as _SUCCESS."""
    files = []
    for path in paths:
        try:
            inside = path != STDIN and path.is_dir()
            found = sorted(each for each in path.iterdir() if each.name[0] not in "._") if inside else [path]
            for file in (file for file in found if file != STDIN):
                file.stat()
                if file.is_dir():
                    raise UserError(f"{file} is a folder within an input, which Hadoop refuses; give it an --input")
                if file.suffix in _OTHER_CODECS:
                    raise UserError(f"{file}: only .gz and .bz2 are read here; decompress it first")
        except OSError as error:
            raise UserError(f"cannot read {error.filename} ({error.strerror}); check --input") from None
        if not found:
            raise UserError(f"{path} holds no input files; check --input")
        files += found
    return files


def read_lines(file: Path) -> Iterator[str]:
    """Each with a newline. To Hadoop, as to Python, CR and CR LF end a line too."""
    opener = _OPENERS.get(file.suffix, open)
    try:
        with (
            open(sys.stdin.fileno(), encoding=BYTES, closefd=False)
            if file == STDIN
            else opener(file, "rt", encoding=BYTES)
        ) as lines:
            for line in itertools.chain(filter(None, [lines.readline().removeprefix(_BYTE_ORDER_MARK)]), lines):
                yield line if line[-1] == "\n" else line + "\n"
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"cannot read {file} ({getattr(error, 'strerror', None) or error}); check --input") from None


def split_records(lines: Iterable[str], separator: str, key_fields: int) -> Iterator[KeyValue]:
    """A line with too few separators is all key."""
    for line in lines:
        line = line.removesuffix("\n")
        fields = line.split(separator, key_fields)
        yield (separator.join(fields[:-1]), fields[-1]) if len(fields) > key_fields else (line, "")


def sort_records(records: Iterable[KeyValue]) -> Iterator[KeyValue]:
    """By key alone, spilling to temporary files past SORT_MEMORY."""
    key = itemgetter(0)
    with ExitStack() as files:
        runs = []
        held = list[KeyValue]()
        size = 0
        for record in records:
            held.append(record)
            size += len(record[0]) + len(record[1]) + _RECORD_OVERHEAD
            if size > SORT_MEMORY:
                held.sort(key=key)
                runs.append(_spill(held, files.enter_context(tempfile.TemporaryFile())))
                held = []
                size = 0
        held.sort(key=key)
        yield from heapq.merge(*runs, held, key=key)


def _spill(records: list[KeyValue], file: IO[bytes]) -> Iterator[KeyValue]:
    """Writes now, and reads back a batch at a time."""
    starts = range(0, len(records), len(records) // _BATCHES_IN_A_RUN + 1)
    for start in starts:
        pickle.dump(records[start : start + starts.step], file)
    file.seek(0)
    return (record for _ in starts for record in pickle.load(file))
