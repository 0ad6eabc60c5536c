from small_models import fitted

import upliftrec as ur
from upliftrec.spelling import as_flags


def test_a_report_spells_options_as_its_caller_does():
    report = ur.report(fitted("mtef"))
    for option in ("log=", "for_user=&#34;ID&#34;"):
        assert f"<code>{option}</code>" in report.html
    assert report.decision.steps[0].command == 'ur.report(model, log="log.csv")'
    with as_flags():
        report = ur.report(fitted("mtef"))
        for option in ("--log", "--for-user ID"):
            assert f"<code>{option}</code>" in report.html
        assert report.decision.steps[0].command.startswith("upliftrec report model --log log.csv")
