"""How a real device fails to play a template as it was made. Each run draws its errors once, from its seed."""

import msgspec

from stream_uap.core.errors import InputError

MOST = {"gain_error": 1.0, "clock_error": 0.2, "missing": 1.0}


class Playback(msgspec.Struct, frozen=True):
    """
    gain_error: each channel's gain lies between 1 - gain_error and 1, so none passes the budget.
    clock_error: the jammer's clock is fast or slow by up to this share.
    missing: the share of the channels that get nothing; at least one.
    """

    gain_error: float = 0.0
    clock_error: float = 0.0
    missing: float = 0.0

    def __post_init__(self) -> None:
        for name, most in MOST.items():
            if not 0 <= getattr(self, name) <= most:
                raise InputError(f"{name} must be a share from 0 to {most:g}, got {getattr(self, name):g}")

    @property
    def uneven(self) -> bool:
        """Whether the channels differ."""
        return bool(self.gain_error or self.missing)

    def changed(self, **errors: float | None) -> "Playback":
        given = {name: float(share) for name, share in errors.items() if share is not None}
        return Playback(**msgspec.structs.asdict(self) | given)

    def described(self) -> list[str]:
        """For the threat line."""
        phrases = (
            (self.gain_error, f"gains up to {100 * self.gain_error:g}% low"),
            (self.clock_error, f"clock off by up to {100 * self.clock_error:g}%"),
            (self.missing, f"{100 * self.missing:g}% of channels missing"),
        )
        return [phrase for share, phrase in phrases if share]
