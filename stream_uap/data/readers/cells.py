"""A table's blocks of text as numbers, by the fastest parser that can vouch for them."""

import sys
from contextlib import suppress
from typing import cast

import numpy as np

from stream_uap.data.readers.layout import COMMENTS, EMPTY, Layout
from stream_uap.data.readers.source import as_slice

HAS_SIMDJSON = sys.version_info < (3, 14)  # as in pyproject.toml
if HAS_SIMDJSON:
    import simdjson

Words = dict[int, tuple[np.ndarray, list[str]]]
Parsed = tuple[np.ndarray, Words]
_ROW_END = -1.5e308


class CellParser:
    """`hollow` collects the lines that hold separators alone."""

    def __init__(self, layout: Layout, columns: list[int], worded: list[int]) -> None:
        self._layout, self._columns, self._worded = layout, columns, worded
        self._numbers = len(layout.numeric)
        leading = layout.numeric[-1] < self._numbers and columns[-1] < self._numbers
        self._json = simdjson.Parser() if leading and HAS_SIMDJSON else None
        self._line, self.hollow = 1 + layout.first, list[int]()

    def parse(self, block: bytes) -> Parsed:
        """(rows, columns), and each worded column's indexes into its spellings: -1 or NaN where it is empty."""
        with suppress(ValueError, TypeError, RuntimeError):
            if self._json and block.endswith(b"\n") and (found := self._as_json(self._json, block)):
                self._line += len(found[0])
                return found
        self._json, first, self._line = None, self._line, self._line + block.count(b"\n")
        if self._columns[0] == 0 or not any(f"\n{sign}".encode() in b"\n" + block for sign in COMMENTS):
            with suppress(ValueError):
                values, words = self._as_csv(block, delimiter=self._layout.separator)
                if not np.isnan(values[np.isnan(values[:, 0])]).all(1).any():
                    return values, words
        # Tidying row by row also finds the line of a wrong cell.
        rows = list(self._layout.rows_of(first, block, self.hollow))
        tidy = "".join("\x1f".join(cells) + "\n" for _, cells in rows) or "\n"
        try:
            return self._as_csv(tidy.encode(), delimiter="\x1f", quote_char=False)
        except ValueError:
            for line, cells in rows:
                for at in self._columns:
                    self._layout.number(cells[at], line, at)
            raise

    def _as_json(self, parser: "simdjson.Parser", block: bytes) -> Parsed | None:
        """Rows of numbers are all but a JSON array, and that parses in half the time of CSV."""
        layout, ending = self._layout, b",%r," % _ROW_END  # a cell more shows where each row ends
        block, words = self._without_words(block) if layout.width > self._numbers else (block, {})
        if (signs := layout.decimal + layout.separator) != ".,":
            block = block.translate(bytes.maketrans(f".,{signs}".encode(), b"??.,"))
        flat = block.replace(b"\n", ending)
        array = cast(simdjson.Array, parser.parse(b"".join((b"[", flat, b"0]"))))
        rows = np.frombuffer(array.as_buffer(of_type="d"))[:-1].reshape(-1, self._numbers + 1)
        if len(flat) - len(block) != len(rows) * (len(ending) - 1) or np.any(rows[:, -1] != _ROW_END):
            return None
        for at in set(self._worded) - set(words):
            codes = np.unique(own := rows[:, at].copy())
            if np.any(codes % 1):  # only the text knows their spelling
                return None
            words[at] = np.searchsorted(codes, own), [f"{code:.0f}" for code in codes]
        return rows[:, as_slice(self._columns)], {at: words[at] for at in self._worded}

    def _without_words(self, block: bytes) -> tuple[bytes, Words]:
        """Blanks the cells that follow the numbers, which are markers and seldom filled."""
        data, sign = np.frombuffer(block, np.uint8).copy(), self._layout.separator.encode()
        count, ends = self._layout.width - self._numbers, np.flatnonzero(data == ord("\n"))
        ends -= data[ends - 1] == ord("\r")
        tails = (ends[:, None] - 1 - np.arange(count)).clip(0)
        filled = np.flatnonzero((data[tails] != ord(sign)).any(1))
        if len(filled) > len(ends) / 10 or b'"' in block:
            raise ValueError("left to Arrow")
        words: Words = {at: (np.full(len(ends), -1), []) for at in range(self._numbers, self._layout.width)}
        data[tails] = ord("\r")  # white space to JSON, and no separator
        for row in filled.tolist():
            start = ends[row - 1] + 1 if row else 0
            head, *cells = block[start : ends[row]].rsplit(sign, count)
            data[start + len(head) : ends[row]] = ord("\r")
            for (ids, spellings), cell in zip(words.values(), cells, strict=True):
                ids[row] = -1 if cell.decode() in EMPTY else len(spellings)
                spellings.append(cell.decode())
        return data.tobytes(), words

    def _as_csv(self, block: bytes, **options: object) -> Parsed:
        import pyarrow as pa
        from pyarrow import csv

        def numbers(batch: pa.RecordBatch) -> np.ndarray:
            return np.asarray(batch.to_tensor(null_to_nan=True))  # `to_numpy` would import pandas

        types = {str(at): pa.float64() for at in self._columns}
        types |= {str(at): pa.dictionary(pa.int32(), pa.string()) for at in self._worded}
        table = csv.read_csv(
            pa.py_buffer(block),
            csv.ReadOptions(column_names=list(map(str, range(self._layout.width))), block_size=2**18),
            csv.ParseOptions(**options),
            csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=EMPTY,
                strings_can_be_null=True,
                decimal_point=self._layout.decimal,
            ),
        )
        (batch,) = table.combine_chunks().to_batches() or [pa.RecordBatch.from_pylist([], table.schema)]
        ids = {at: numbers(pa.record_batch([batch[str(at)].indices], ["ids"]))[:, 0] for at in self._worded}
        words = {at: (ids[at], batch[str(at)].dictionary.to_pylist()) for at in self._worded}
        return numbers(batch.select(range(len(self._columns)))), words
