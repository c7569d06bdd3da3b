"""All that is known of one sensor in another's frame."""

from dataclasses import dataclass

from pcreg_ros.stream.calibration.failure import Failure
from pcreg_ros.stream.calibration.fusion import Fusion, View, fuse, views_since_knock

MAX_VIEWS = 60  # bounds the cost of fusing, which is quadratic


@dataclass(frozen=True)
class Attempt:
    """At the stop that the two sensors share now."""

    start_s: float
    sweeps: float
    view: View | None


class SensorPair:
    def __init__(self) -> None:
        self.views: list[View] = []  # oldest first
        self.fusion: Fusion | None = None
        self.failure: Failure | None = None  # the one that came nearest
        self.attempt: Attempt | None = None
        self.stops = self.stretches = self.failures_in_a_row = 0

    @property
    def driven_mean(self) -> View | None:
        """The pose together with a clock offset, once the pair has been measured while driving."""
        return self.fusion.mean if self.fusion and self.fusion.mean.is_driven else None

    def add(self, outcome: View | Failure, instead_of: View | None = None) -> float | None:
        """If the views show that a sensor has been knocked, the arrival of the first that does."""
        if isinstance(outcome, Failure):
            self.failures_in_a_row += 1
            if self.failure is None or outcome.confidence >= self.failure.confidence:
                self.failure = outcome
            return None
        self.failures_in_a_row = 0
        views = [*self.views, outcome]
        since_knock = views_since_knock(views)
        views = [view for view in views if view is not instead_of]
        if len(views) > MAX_VIEWS:  # a stop is worth more than one of many stretches
            oldest = next((view for view in views if view.is_driven), views[0])
            views = [view for view in views if view is not oldest]
        first_after = [*self.views, outcome][-since_knock] if since_knock else None
        self._keep(views)
        return first_after.arrival_s if first_after else None

    def forget_before(self, arrival_s: float) -> None:
        self._keep([view for view in self.views if view.arrival_s >= arrival_s])
        self.stops = self.stretches = 0
        if self.attempt and not any(view is self.attempt.view for view in self.views):
            self.attempt = None

    def _keep(self, views: list[View]) -> None:
        self.views, self.fusion = views, fuse(views) if views else None
