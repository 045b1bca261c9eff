"""An oddball, with one target in six."""

from stream_uap.data.simulate.design import Design, Wave, evoked

DESIGN = Design(
    channels="Fz,C3,Cz,C4,Pz,PO7,Oz,PO8",
    classes=("target", "other"),
    block=(0, 1, 1, 1, 1, 1),
    spacing=(0.2, 0.3),
    trials=2700,
    respond=evoked(
        Wave((0, -3.5), 0.11, 0.02, (3, 3)),
        Wave((0, -3.5), 0.2, 0.03, (-10, -2)),
        Wave((0, -1.3), 0.36, 0.06, (14, 0)),
    ),
)
