"""Figures of trials, images, templates and feature maps."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.signal import ShortTimeFFT

from stream_uap.core.task import Task, channel_key
from stream_uap.core.template import Template
from stream_uap.report.charts import ATTACKED, CLEAN, MOST_PANELS, first_of, wrapped
from stream_uap.report.table import Picture
from stream_uap.study.store import Example, raw_microvolts

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

TOP_HZ, RANGE_DB = 50, 40
NORMALISED = "normalised units"
STAGES = ("clean", "attacked", "difference")


def trial(example: Example, task: Task, about: str) -> Picture:
    said = [task.classes[k] if accepted else "rejected" for k, accepted in example.decisions]
    truth = f"It is of class {task.classes[example.label]}. " if example.label >= 0 else ""
    story = f"before and after the attack ({about}). {truth}"
    story += f"Decision: {said[0]} when clean, {said[1]} when attacked."
    if said[0] != said[1]:
        story += " It is the first trial whose decision the attack changes."
    if task.kind.image:
        return Picture("images", f"An image {story}", lambda figure: _images(figure, example))
    caption = f"A trial, its spectrogram and each channel's RMS {story}"
    if example.microvolts:
        caption += " Microvolts are those of the filtered signal, at the training data's median scaling."
    return Picture("trial", caption, lambda figure: _trial(figure, example, task))


def _with_difference(pair: np.ndarray) -> np.ndarray:
    return np.array([*pair, pair[1] - pair[0]])


def _images(figure: "Figure", example: Example) -> None:
    pictures = dict(zip(STAGES, _with_difference(example.trial), strict=True))
    pictures |= dict(zip(("clean, reconstructed", "attacked, reconstructed"), example.rebuilt, strict=False))
    figure.set_size_inches(1.8 * len(pictures), 2.1)
    for axes, (title, values) in zip(figure.subplots(1, len(pictures)), pictures.items(), strict=True):
        if title == "difference":
            _signed(axes, values, np.abs(values).max())
        else:
            axes.imshow(values, "gray", vmin=0, vmax=1)
        axes.set(title=title, xticks=[], yticks=[])


def _signed(axes: "Axes", values: np.ndarray, most: float, **style: Any) -> Any:
    return axes.imshow(values, "RdBu_r", vmin=-most, vmax=most, interpolation="nearest", **style)


def _trial(figure: "Figure", example: Example, task: Task) -> None:
    figure.set_size_inches(9, 7.4)
    top, middle, bottom = figure.subfigures(3, squeeze=False, height_ratios=(1.15, 1, 1)).flat
    twins, unit = example.trial * (example.microvolts or 1), "µV" if example.microvolts else NORMALISED
    stages, rows, axes = _with_difference(twins), _midline(task), top.subplots()
    names = [task.ch_names[row] for row in rows]
    gap = 2 * np.abs(twins[:, rows]).max()
    for values, name, colour in zip(twins, STAGES, (CLEAN, ATTACKED), strict=False):
        _traces(axes, values[rows], names, task, gap, color=colour)[0].set_label(name)
    axes.set(xlabel="time in the trial (s)", title=f"traces {gap:.3g} {unit} apart")
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, borderaxespad=0)

    panels = middle.subplots(1, 3, sharey=True)
    image = _spectrograms(list(panels), list(stages[:, rows[len(rows) // 2]]), task.sfreq)
    middle.colorbar(image, ax=panels, label="power (dB)")
    for axes, stage in zip(panels, STAGES, strict=True):
        axes.set(title=wrapped(f"{stage}, {names[len(rows) // 2]}"), xlabel="time in the trial (s)")
    panels[0].set_ylabel("frequency (Hz)")
    _topomaps(bottom, np.sqrt(np.square(stages).mean(2)), task, "RMS (µV)" if example.microvolts else "RMS")


def _midline(task: Task) -> list[int]:
    """Fz, Cz and Pz as in the attack paper, or else channels from the start, the middle and the end."""
    keys = [channel_key(name) for name in task.ch_names]
    if {"fz", "cz", "pz"} <= set(keys):
        return [keys.index(key) for key in ("fz", "cz", "pz")]
    return _spaced(len(keys))


def _spaced(count: int) -> list[int]:
    return sorted({0, count // 2, count - 1})


def _traces(
    axes: "Axes", values: np.ndarray, names: list[str], task: Task, gap: float, **style: Any
) -> list[Any]:
    levels = -gap * np.arange(len(values))
    axes.set_yticks(levels, [wrapped(name, 12) for name in names])
    axes.margins(x=0)
    axes.grid(axis="y", color="0.9")
    return axes.plot(np.arange(values.shape[1]) / task.sfreq, values.T + levels, linewidth=0.8, **style)


def _spectrograms(panels: list["Axes"], signals: list[np.ndarray], sfreq: float) -> Any:
    """One signal in each panel, on one scale. Gives the last image, for a colour bar."""
    spectra = []
    for signal in signals:
        width = max(2, min(round(sfreq / 4), len(signal)))
        transform = ShortTimeFFT.from_window("hann", sfreq, width, width - 1, mfft=4 * width, scale_to="psd")
        power = transform.spectrogram(signal, p0=0, p1=len(signal))[transform.f <= TOP_HZ]
        spectra.append(10 * np.log10(power + 1e-12))
    top = max(spectrum.max() for spectrum in spectra)
    for axes, signal, spectrum in zip(panels, signals, spectra, strict=True):
        extent = (0, len(signal) / sfreq, 0, min(TOP_HZ, sfreq / 2))
        image = axes.imshow(
            spectrum, "magma", origin="lower", aspect="auto", extent=extent, vmin=top - RANGE_DB, vmax=top
        )
    return image


def _topomaps(figure: Any, rms: np.ndarray, task: Task, label: str) -> None:
    """On the scalp if the channels have names of the 10-05 system, and otherwise as bars."""
    import mne

    montage = next(name for name in mne.channels.get_builtin_montages() if name.endswith("_1005"))
    known = {channel_key(name): name for name in mne.channels.make_standard_montage(montage).ch_names}
    rows = [row for row, name in enumerate(task.ch_names) if channel_key(name) in known]
    panels = figure.subplots(1, 3)
    if len(rows) < 4:
        for axes, values, stage in zip(panels, rms, STAGES, strict=True):
            axes.bar(np.arange(1, len(values) + 1), values, color=CLEAN if stage == "clean" else ATTACKED)
            if len(values) < 4:
                axes.set_xticks(range(1, len(values) + 1), [wrapped(name, 12) for name in task.ch_names])
            axes.set(title=stage, xlabel="channel", ylabel=label, ylim=(0, 1.05 * rms.max()))
        return
    info = mne.create_info([known[channel_key(task.ch_names[row])] for row in rows], task.sfreq, "eeg")
    info.set_montage(montage)
    for axes, values, stage in zip(panels, rms[:, rows], STAGES, strict=True):
        limits = (0, values.max()) if stage == "difference" else (rms[:2].min(), rms[:2].max())
        image, _ = mne.viz.plot_topomap(
            values, info, axes=axes, vlim=limits, cmap="viridis", contours=0, extrapolate="local", show=False
        )
        axes.set_title(stage)
        figure.colorbar(image, ax=axes, label=label, shrink=0.8)


def features(example: Example, about: str) -> Picture:
    def draw(figure: "Figure") -> None:
        figure.set_size_inches(9, 2.8)
        panels, maps = figure.subplots(1, 3, sharey=True), _with_difference(example.features)
        for axes, values, stage in zip(panels, maps, STAGES, strict=True):
            image = _signed(axes, values, np.abs(maps).max(), aspect="auto")
            axes.set(title=stage, xlabel="position")
            axes.locator_params(integer=True)
        panels[0].set_ylabel("feature map")
        figure.colorbar(image, ax=panels)

    return Picture(
        "features", f"The output of the last convolution before and after the attack ({about}).", draw
    )


def templates(named: Mapping[str, Template]) -> Picture:
    shown = dict(list(named.items())[:MOST_PANELS])
    task = next(iter(shown.values())).task

    def draw_images(figure: "Figure") -> None:
        across = min(4, len(shown))
        down = -(-len(shown) // across)
        figure.set_size_inches(max(3, 2.2 * across), 2.5 * down)
        for at, (name, template) in enumerate(shown.items(), 1):
            axes = figure.add_subplot(down, across, at, title=wrapped(name, 24), xticks=[], yticks=[])
            _signed(axes, template.values, np.abs(template.values).max())

    def draw(figure: "Figure") -> None:
        figure.set_size_inches(9, 0.4 + 1.8 * len(shown))
        panels, middles = figure.subplots(len(shown), 2, squeeze=False, width_ratios=(3, 2)), []
        largest = max(float(np.abs(template.values).max()) for template in shown.values())
        for (left, right), (name, template) in zip(panels, shown.items(), strict=True):
            fixed, microvolts = template.layout == "fixed", raw_microvolts(template)
            values, gap = template.values * (microvolts or 1), 2.5 * (largest or 1) * (microvolts or 1)
            rows = _midline(task) if fixed else _spaced(len(template.values))
            names = [task.ch_names[row] if fixed else f"row {row + 1}" for row in rows]
            _traces(left, values[rows], names, task, gap, color=ATTACKED)
            left.set(title=wrapped(name, 60), ylim=(gap * (0.5 - len(rows)), gap / 2))
            left.set_xlabel(f"time (s); traces {gap:.2g} {'µV' if microvolts else NORMALISED} apart")
            right.set(title=wrapped(names[len(rows) // 2]), ylabel="Hz")
            middles.append(template.values[rows[len(rows) // 2]])
        image = _spectrograms(list(panels[:, 1]), middles, task.sfreq)
        figure.colorbar(image, ax=panels[:, 1], label="power (dB)", shrink=min(1, 2 / len(shown)))
        right.set_xlabel("time (s)")

    caption = "The" if task.kind.image else "Waveforms and spectrograms of the"
    caption += " first fold's templates." + first_of(len(named))
    return Picture("templates", caption, draw_images if task.kind.image else draw)
