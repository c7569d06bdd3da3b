import logging

from pcreg_ros.registration.codes import Code
from pcreg_ros.stream.notices import Notice, StreamCode, Throttle


def test_repeats_are_known_by_code_and_subject_whatever_their_text():
    throttle = Throttle()
    notices = [
        Notice(StreamCode.SILENT_INPUT, "same words", "source"),
        Notice(StreamCode.SILENT_INPUT, "other words", "source"),
        Notice(StreamCode.SILENT_INPUT, "same words", "target"),
        Notice(Code.AMBIGUOUS, "same words", "source"),
    ]
    passed = [throttle.filter(logging.makeLogRecord({"msg": notice})) for notice in notices]
    assert passed == [True, False, True, True]


def test_no_stream_code_can_be_taken_for_a_verdict():
    assert not {code.value for code in StreamCode} & {code.value for code in Code}
