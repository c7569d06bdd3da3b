import numpy as np
import pytest
from support import needs_open3d


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    """A small stand-in for ModelNet40, of simulated objects in its packed layout."""
    needs_open3d()
    from pcreg_ros.simulation.scenes import single_object

    folder, rng = tmp_path_factory.mktemp("shapes"), np.random.default_rng(0)
    for split, count in (("train", 24), ("test", 6)):
        points = np.stack([single_object(rng).sample(rng, 1024) for _ in range(count)])
        np.savez(
            folder / split, points_x512=(points * 512).astype(np.int16), labels=np.arange(count) % 3 * 15
        )
    return folder
