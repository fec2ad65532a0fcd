"""Why an image takes no part in an assessment, and whether that leaves a doubt."""

from enum import StrEnum


class Reason(StrEnum):
    BLANK = "blank"
    AIR = "probe_in_air"
    DOPPLER = "doppler"
    OTHER_OBJECT = "other_object"
    OTHER_SCAN = "other_scan"
    UNREADABLE = "unreadable"
    PARTLY_READ = "partly_read"
    UNPLACED = "unplaced"
    TOO_LARGE = "too_large"
    UNFAMILIAR = "unfamiliar"
    NOT_SYNTHETIC = "not_synthetic"
    GONE = "gone"
    REFUSED = "refused"
    UNFINISHED = "unfinished"
    NOT_ACCEPTED = "not_accepted"

    @property
    def leaves_doubt(self) -> bool:
        """It may have been a B-scan that showed something, so its eye cannot be called normal."""
        return self not in (Reason.BLANK, Reason.AIR, Reason.OTHER_OBJECT, Reason.OTHER_SCAN)

    @property
    def is_other_kind(self) -> bool:
        """It was never meant as a B-scan, so it does not show that its eye was examined."""
        return self in (Reason.OTHER_OBJECT, Reason.OTHER_SCAN)

    @property
    def was_read_whole(self) -> bool:
        unjudged = Reason.UNFAMILIAR, Reason.NOT_SYNTHETIC, Reason.DOPPLER
        return not self.leaves_doubt or self in unjudged


class LeftOutError(Exception):
    def __init__(self, reason: Reason, detail: str = "") -> None:
        super().__init__(reason, detail)
        self.reason, self.detail = reason, detail

    def __str__(self) -> str:
        return self.detail or self.reason.replace("_", " ")
