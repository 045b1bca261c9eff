"""The alarm as a step of a defence."""

from stream_uap.defences.alarm.stream import PeriodDetector
from stream_uap.defences.defence import Defence


class Alarm(Defence):
    """It changes no trial, so an attacker has nothing to differentiate."""

    stage = PeriodDetector
