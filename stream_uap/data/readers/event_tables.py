"""A text table with a row for each event: which column holds the onsets, and which the codes."""

import re
from pathlib import Path
from typing import NoReturn

import numpy as np

from stream_uap.core.errors import InputError
from stream_uap.data.channels import is_trial, words_in
from stream_uap.data.markers import Events, code_name, is_blank
from stream_uap.data.readers.clocks import is_clock, seconds_of_day, tick_in
from stream_uap.data.readers.layout import EMPTY, layout_of
from stream_uap.data.readers.onsets import placed
from stream_uap.data.readers.source import Source

# Each by priority.
_CODES = (
    r"trial[ _]?type",
    r"labels?|class(es|label)?|prediction|target|y",
    r"description|condition|marker.*|type|name|(event|trigger|stim)(?!.*(time|onset|sample|dur)).*|code|value",
)
_ONSET = r"onsets?(?!.*sample).*"
_ONSETS = r".*onset(?!.*sample).*|(start|begin).*|(event|stim|marker|trig)\w*.?(time|start).*"
_SAMPLES = r"(.+[ _(])?samples?([ _](index|idx|number)|\))?|latenc.*|pos(ition)?"
_ENDS = {"end", "stop", "offset"}
_TITLE_ROWS = 5


class EventTable:
    """One table may serve many files, as Kaggle's does: S02_Sess01_FB001 is in Data_S02_Sess01.csv."""

    def __init__(self, path: Path, signal_name: str) -> None:
        self._layout = layout = layout_of(path)
        rows, titles = list(layout.rows()), layout.names or []
        # A table without numbers does not show its header, so that is found by its words.
        for at, (_, cells) in enumerate([] if titles else rows[:_TITLE_ROWS]):
            words = [cell.casefold() for cell in cells if cell != "y" or not at]
            if any(re.fullmatch(form, word) for form in (*_CODES[:2], "onset") for word in words):
                titles, rows = cells, rows[at + 1 :]
                break
        self._titles = [title.casefold() for title in titles]
        stem = Path(signal_name).stem.casefold()
        ours = stem, stem.removeprefix("data_")
        for at in set(layout.worded) - set(self._columns(*_CODES)) if layout.width > 1 else ():
            rows = [
                row for row in rows if re.sub(r"(_fb\d+|\.\w+)$", "", row[1][at].casefold()) in ours
            ] or rows
        self._rows = rows
        clocks = [
            at for at, title in enumerate(self._titles) if is_clock(title) and not _ENDS & {*words_in(title)}
        ]
        self._vague = [at for at in self._columns(_ONSETS) if at not in self._columns(_ONSET, _SAMPLES)]
        self._unasked = self._columns("duration") + [
            at for at in self._columns("latenc.*") if self._wanders(at)
        ]
        timed = self._columns(_ONSET) + clocks + self._vague + self._columns(_SAMPLES)
        self.timed = [at for at in timed if at not in self._unasked]
        if not titles and 0 in layout.numeric and (layout.width > 1 or np.all(np.diff(self._numbers(0)) > 0)):
            self.timed = [0]

    def __len__(self) -> int:
        return len(self._rows)

    def codes(self) -> np.ndarray:
        kinds, values = self._columns(_CODES[0]), self._columns("value")
        if kinds and values:  # BIDS, as mne-bids reads it
            pairs = list(zip(self._texts(kinds[0]), self._texts(values[0]), strict=True))
            last = dict(pairs)
            mixed = {kind for kind, value in pairs if value != last[kind]}
            return np.array([v if is_blank(k) else f"{k}/{v}" if k in mixed else k for k, v in pairs])
        others = [at for at in range(self._layout.width) if at not in self.timed + self._unasked]
        named = [at for at in dict.fromkeys(self._columns(*_CODES)) if at in others]
        # Codes differ and come again; a reaction time or a row number never does.
        repeating = [at for at in others if 1 < len(set(self._texts(at))) < len(self)]
        if not named and len(repeating) > 1 and (self._titles or self._counts_rows()):
            self._ask(repeating, "codes", "label")
        best = [at for at in named if at in repeating] or named or repeating[-1:] or others[-1:]
        codes = self._texts(best[0]) if best else np.full(len(self), "event")
        # A number and a word for the same thing are both tags of the code, so --events takes either.
        numbers = [self._texts(at) for at in best[1:] if at in self._layout.numeric]
        if numbers and not kinds and best[0] in self._layout.worded:
            tagged = np.array(list(map("{}/{}".format, numbers[0], codes)))
            return tagged if len(set(tagged)) == len(set(codes)) == len(set(numbers[0])) else codes
        return codes

    def labels(self) -> np.ndarray:
        """The codes in the order of the trials, which a table that was sorted has in another column."""
        codes, numbers = self.codes(), {at: self._numbers(at) for at in self._layout.numeric}
        grouped = np.count_nonzero(codes[1:] != codes[:-1]) < len(set(codes)) < len(codes)
        titles = self._titles or [""] * self._layout.width
        stated = [at for at in numbers if at in self._columns(_ONSET) or is_trial(titles[at])]
        for at in [*stated, *numbers]:
            own = numbers[at][np.isfinite(numbers[at])]
            order, steps = np.argsort(own, kind="stable"), np.diff(own)
            counting, bare = np.all(np.diff(own[order]) == 1), not titles[at] or "unnamed" in titles[at]
            if len(set(own)) == len(codes) and (at in stated or (counting and bare and grouped)):
                return codes[order]
            anew = own.min() if len(own) == len(codes) else -np.inf  # as numbers may start with each block
            mixed = np.any(own[1:][steps < 0] > anew)
            if mixed and ((counting and bare) or (grouped and (counting or at in stated + self.timed))):
                raise InputError(
                    f"the rows of {self._layout.path} may have been sorted, for column {at + 1} is out of order; "
                    "number all trials in the order of time in a column `trial`"
                )
        return codes

    def rises(self) -> bool:
        """Whether some column might hold onsets, whatever its title."""
        steps = (
            np.diff(self._numbers(at)) for at in self._layout.numeric if at not in self._columns(*_CODES)
        )
        return any(np.all(own > 0) and np.any(own != 1) for own in steps)

    def events(self, source: Source, how: str | None) -> tuple[Events, list[str]]:
        """With a note, if rows were left out. Of several columns of time, the first that fits is taken."""
        path, refusals = self._layout.path, []
        for at in self.timed if len(self) else ():
            if at in self._vague and len(self._vague) > 1:
                self._ask(self._vague, "onsets", "onset")
            title, first = self._titles[at] if self._titles else "onset", 0
            if at in self._layout.worded and re.search(r"\d[-:/]\d|\.\d+\.", " ".join(self._texts(at))):
                times, title = seconds_of_day(self._texts(at).tolist()), f"{title} (s)"
            else:
                times = self._numbers(at)
            bare_three = not self._titles and self._layout.width == 3
            if bare_three and set(self._texts(1)) == {"0"} and not any(times % 1):
                title, first = "sample", source.first_sample  # MNE's events
            elif not self._titles and not how and self._counts_rows():
                raise InputError(
                    f"the first column of {path} counts its rows; give the file after --labels, or, "
                    "if those are seconds, add --onsets s"
                )
            if not (known := np.isfinite(times)).any():
                continue
            try:
                onsets = placed(times[known], title, source, str(path), how, first)
            except InputError as error:
                refusals.append(error)
                continue
            lasting = [own for own in self._columns(r"duration.*") if at not in self._columns(_SAMPLES)]
            tick = lasting and (tick_in(self._titles[lasting[0]]) or tick_in(title) or 1)
            seconds = np.nan_to_num(self._numbers(lasting[0])[known]) * tick if lasting else 0
            notes = [] if known.all() else [f"{(~known).sum()} row(s) of {path.name} have no onset"]
            return Events.at(onsets, self.codes()[known], seconds), notes
        if refusals:
            raise refusals[0]
        return Events.joined([]), [f"{path.name} holds no events"]

    def _counts_rows(self) -> bool:
        return self.timed == [0] and self._numbers(0)[0] <= 1 and bool(np.all(np.diff(self._numbers(0)) == 1))

    def _wanders(self, column: int) -> bool:
        """Reaction times go up and down, and onsets do not."""
        falls = np.sum(np.diff(self._numbers(column)) < 0) if column in self._layout.numeric else 0
        return bool(max(2, len(self) / 5) < falls < 0.8 * len(self))

    def _ask(self, columns: list[int], what: str, title: str) -> NoReturn:
        titles = " or ".join(self._titles[at] if self._titles else f"column {at + 1}" for at in columns)
        raise InputError(
            f"the {what} in {self._layout.path} may be {titles}; head the right column `{title}`"
        )

    def _columns(self, *forms: str) -> list[int]:
        return [at for form in forms for at, title in enumerate(self._titles) if re.fullmatch(form, title)]

    def _texts(self, column: int) -> np.ndarray:
        cells = (self._layout.pointed(cells[column]) for _, cells in self._rows)
        return np.array(["n/a" if cell in EMPTY else code_name(cell) for cell in cells], str)

    def _numbers(self, column: int) -> np.ndarray:
        return np.array([self._layout.number(cells[column], line, column) for line, cells in self._rows])
