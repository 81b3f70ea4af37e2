"""Settings that several of these files give to `adapt` and `trim`."""

WITH_HARM = ("--set", "gates.no_harm=false")
WITHOUT_CALIBRATION = ("--set", "adapt.calibrate=false")
