"""A table's blocks of text as numbers, by the fastest parser that can vouch for them."""

from contextlib import suppress

import numpy as np
import simdjson

from stream_uap.data.readers.layout import COMMENTS, EMPTY, Layout
from stream_uap.data.readers.source import as_slice

Parsed = tuple[np.ndarray, dict[int, tuple[np.ndarray, list[str]]]]
_NOTHING = -1.5e308  # JSON has no NaN


class CellParser:
    """`hollow` collects the lines that hold separators alone."""

    def __init__(self, layout: Layout, columns: list[int], worded: list[int]) -> None:
        self._layout, self._columns, self._worded = layout, columns, worded
        self._json = None if layout.worded else simdjson.Parser()
        self.hollow: list[int] = []

    def parse(self, first: int, block: bytes) -> Parsed:
        """(rows, columns), and for each worded column each row's index into its spellings, or NaN."""
        with suppress(ValueError, TypeError, RuntimeError):
            if self._json and (found := self._as_json(block)):
                return found
        self._json = None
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

    def _as_json(self, block: bytes) -> Parsed | None:
        """Rows of numbers, whose last cells may be empty, are all but a JSON array: that parses twice as fast."""
        layout, nothing = self._layout, b",%r" % _NOTHING
        if (signs := layout.decimal + layout.separator) != ".,":
            block = block.translate(bytes.maketrans(f".,{signs}".encode(), b"??.,"))
        if blank := layout.width - 1 - max(layout.numeric):
            block = block.replace(b"," * blank + b"\n", nothing * blank + b"\n")
        flat = block.replace(b"\n", nothing + b",")  # a cell more shows where each row ends
        cells = np.frombuffer(self._json.parse(b"[%b0]" % flat).as_buffer(of_type="d"))  # type: ignore[union-attr]
        rows = cells[:-1].reshape(-1, layout.width + 1)
        if len(flat) - len(block) != len(rows) * len(nothing) or np.any(rows[:, -1] != _NOTHING):
            return None
        rows[:, -1 - blank :][rows[:, -1 - blank :] == _NOTHING] = np.nan
        words = {}
        for at in self._worded:
            codes = np.unique(own := rows[:, at].copy())
            if np.any(codes % 1 > 0):  # only the text knows their spelling
                return None
            words[at] = np.searchsorted(codes, own) + 0 * own, [f"{code:.0f}" for code in codes]
        return rows[:, as_slice(self._columns)], words

    def _as_csv(self, block: bytes, **options: object) -> Parsed:
        import pyarrow as pa
        from pyarrow import csv

        def numbers(batch: pa.RecordBatch) -> np.ndarray:
            return np.asarray(batch.to_tensor(null_to_nan=True))  # `to_numpy` would import pandas

        types = {str(at): pa.float64() for at in self._columns}
        types |= {str(at): pa.dictionary(pa.int32(), pa.string()) for at in self._worded}
        table = csv.read_csv(
            pa.py_buffer(block),
            csv.ReadOptions(column_names=list(map(str, range(self._layout.width))), block_size=2**19),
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
