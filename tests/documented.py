"""Numbers that the docs state, so that tests do not take them from the code under test."""

NO_DATA, CLOUD, LAND, GLINT, UNFAMILIAR, NOT_POSITIVE = 1, 2, 4, 8, 16, 32
SCUM, EDGE, BOTTOM, EXCLUDED, UNSEEN, SOME_SCUM = 128, 256, 512, 1024, 2048, 4096
OUTSIDE, TOO_FEW = "outside the scenes", "too few clear pixels"
