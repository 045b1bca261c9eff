"""Feedback that is sometimes wrong."""

from stream_uap.data.simulate.design import Design, Wave, evoked

DESIGN = Design(
    channels="Fz,FC1,FCz,FC2,C3,Cz,C4,Pz",
    classes=("error", "correct"),
    block=(0, 0, 1, 1, 1, 1, 1),
    spacing=(1.4, 1.8),
    trials=700,
    respond=evoked(
        Wave((0, -3), 0.17, 0.03, (-5, -5)),
        Wave((0, 1), 0.28, 0.035, (-14, -2)),
        Wave((0, -0.3), 0.43, 0.06, (15, 4)),
    ),
)
