"""All that is known of one sensor in another's frame."""

from dataclasses import dataclass

from pcreg_ros.stream.calibration.failure import SKEWED, Failure
from pcreg_ros.stream.calibration.fusion import Fusion, View, fuse, is_within_a_knock, views_since_knock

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

    @property
    def is_skewed(self) -> bool:
        return self.failure is not None and self.failure.cause == SKEWED.cause

    def add(self, outcome: View | Failure, instead_of: View | None = None) -> float | None:
        """If the views show that a sensor has been knocked, the arrival of the first that does."""
        if isinstance(outcome, Failure):
            self.failures_in_a_row += 1
            if self.failure is None or outcome.confidence >= self.failure.confidence:
                self.failure = outcome
            if outcome.is_refuted and (T := outcome.T_target_source) is not None:
                self._keep([view for view in self.views if not is_within_a_knock(view.T_target_source, T)])
            if self.is_skewed:  # the other stretches are too, though it showed less
                self._keep([view for view in self.views if not view.is_driven])
            return None
        if outcome.is_driven and self.is_skewed:
            return None
        self.failures_in_a_row = 0
        views = [*self.views, outcome]
        since_knock = views_since_knock(views)
        first_after = views[-since_knock] if since_knock else None
        views = [view for view in views if view is not instead_of]
        if len(views) > MAX_VIEWS:  # a stop is worth more than one of many stretches
            oldest = next((view for view in views if view.is_driven), views[0])
            views = [view for view in views if view is not oldest]
        self._keep(views)
        return first_after.arrival_s if first_after else None

    def forget_before(self, arrival_s: float) -> None:
        self._keep([view for view in self.views if view.arrival_s >= arrival_s])
        self.stops = self.stretches = 0
        if self.attempt and not any(view is self.attempt.view for view in self.views):
            self.attempt = None

    def _keep(self, views: list[View]) -> None:
        self.views, self.fusion = views, fuse(views) if views else None
