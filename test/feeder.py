"""A session that is given scans by hand."""

import numpy as np
from support import (
    cloud_message,
    ns,
    scan,
    tf_message,
)

from pcreg_ros.stream.events import (
    PairRegistered,
    TransformDue,
)
from pcreg_ros.stream.session import Session
from pcreg_ros.stream.settings import StreamSettings


class Feeder:
    def __init__(self, frames=("side", "top"), live=False, **values):
        self.frames, self.now_s = frames, 10.0
        settings = StreamSettings.from_values({"tf_discovery_s": 0, **values})
        self.session = Session(settings, lambda: ns(self.now_s), live=live)
        self.link = self.session.link

    def add(self, source, target=None):
        self.now_s += 0.1
        now_ns = ns(self.now_s)
        for name, frame, points in zip(("source", "target"), self.frames, (source, target), strict=True):
            if points is not None:
                self.session.add_cloud(name, cloud_message(points, frame, self.now_s), now_ns, now_ns)

    def add_sweep(self, name, cloud, stamp_s, arrival_s=None):
        """It arrives when it ends, unless told otherwise."""
        self.now_s = arrival_s or stamp_s + 0.1
        frame = self.frames[name == "target"]
        self.session.add_cloud(name, cloud_message(cloud, frame, stamp_s), ns(self.now_s), ns(self.now_s))
        self.step()
        return self.events_of(PairRegistered)

    def step(self, **options):
        self.events = self.session.step(**options)
        self.edges = [due.edge for due in self.events_of(TransformDue)]
        return [type(event) for event in self.events]

    def events_of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    def feed(self, source, target=None):
        self.add(source, target)
        self.step()
        (registered,) = self.events_of(PairRegistered)
        return registered.result

    def watch(self, simulated, sweeps):
        for seed in range(sweeps):
            pair = scan(simulated, seed)
            self.feed(pair.source, pair.target)

    def urdf(self, *edges):
        for edge in edges:
            self.session.add_tf(tf_message(*edge), static=True)


def drive(feeder, simulated, start_s, seconds, late_s=0.0):
    """At an even 10 m/s. The source's stamps are `late_s` behind, which its arrivals give away."""
    rng, (source, target) = np.random.default_rng(0), simulated.moved((-30, 0, 0)).driven(10)
    for time_s in start_s + np.arange(round(10 * seconds)) / 10:
        feeder.add_sweep("target", target.sweep(rng, time_s), 100 + time_s)
        feeder.add_sweep("source", source.sweep(rng, time_s + late_s), 100 + time_s, 100.1 + time_s + late_s)
