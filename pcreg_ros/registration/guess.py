"""What a guess says for one pose against another. Poses are between the clouds' centred frames."""

from dataclasses import dataclass

from pcreg_ros.geometry.arrays import Transform
from pcreg_ros.geometry.transforms import move_covariance
from pcreg_ros.geometry.uncertain import GATE, UncertainPose, variances
from pcreg_ros.registration.pair import Pair
from pcreg_ros.registration.priors import Priors

NEAR_GUESS = 1.0  # in scales: how far ICP usually moves a good guess
SETTLING = 0.1  # in scales: the scatter of a short ICP
RULED_OUT = 12.0  # of chi-square above the other pose's: 400 times less likely
FULL_CREDIT = 0.95  # the nearness of a good guess


@dataclass(frozen=True)
class Guess:
    """One with no covariance, which speaks for whatever is near it."""

    pair: Pair
    T: Transform

    def nearness(self, T: Transform) -> float:
        """From 1 at the guess to 0 far from it."""
        return 1 / (1 + (self.pair.distance(T, self.T) / NEAR_GUESS) ** 2)

    def credit(self, T: Transform, T_rival: Transform) -> float:
        """From 0 to 1."""
        return self.nearness(T)


@dataclass(frozen=True)
class UncertainGuess(Guess):
    """It speaks for a pose only if it allows that one, and the rival lies well outside it."""

    belief: UncertainPose

    def credit(self, T: Transform, T_rival: Transform) -> float:
        own = self.belief.chi_square(T)
        return FULL_CREDIT if own < GATE and self.belief.chi_square(T_rival) > own + RULED_OUT else 0.0


def guess_for(pair: Pair, priors: Priors) -> Guess | None:
    if priors.guess is None:
        return None
    T = pair.centred(priors.guess)
    if priors.guess_covariance is None:
        return Guess(pair, T)
    covariance = move_covariance(priors.guess_covariance, T[:3, :3] @ pair.source.centre_m)
    settling_m, radius_m = SETTLING * pair.scale_m, min(cloud.radius_m for cloud in pair.clouds)
    belief = UncertainPose(T, covariance + variances(settling_m, 2 * settling_m / radius_m))
    return UncertainGuess(pair, T, belief)
