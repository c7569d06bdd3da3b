from pcreg_ros.ros.job_queue import JobQueue

OUSTER_BYTES = 6 * 2**20


def results(jobs):
    return [job() for job in iter(jobs.get, None)]


def test_a_flood_keeps_each_streams_newest_clouds_and_every_other_job_in_order():
    jobs = JobQueue()
    jobs.put(lambda: "map", "target", OUSTER_BYTES)
    for number in range(500):
        jobs.put(lambda number=number: number, "source", OUSTER_BYTES)
        if number in (3, 495):
            jobs.put(lambda: "reset")
    assert results(jobs) == ["map", "reset", *range(490, 496), "reset", *range(496, 500)]
    assert (jobs.take_dropped(), jobs.take_dropped()) == ({"source": 490}, {})


def test_the_last_two_clouds_are_kept_whatever_their_size():
    jobs = JobQueue()
    for number in range(3):
        jobs.put(lambda number=number: number, "target", 2**30)
    assert results(jobs) == [1, 2]


def test_small_messages_are_bounded_too_and_none_is_lost_while_the_worker_keeps_up():
    jobs = JobQueue()
    for _ in range(20_000):
        jobs.put(int, "/tf")
        assert jobs.get() is int
    assert not jobs.take_dropped()
    for _ in range(20_000):
        jobs.put(int, "/tf")
    assert len(jobs) == 8192
